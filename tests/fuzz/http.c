/* However the input is split, the examples' HTTP parser finds the same requests in it. */
#include "examples/http-request.h"
#include "fuzz.h"

static struct request parse_exactly(const uint8_t *data, size_t size, size_t max_body)
{
    char *copy = exact_copy(data, size, false);
    struct request request = parse_request(copy, size, max_body);
    EXPECT(!request.size ||
           (request.target > copy && request.target + request.target_size < copy + request.size &&
            request.body_size <= max_body));
    free(copy);
    EXPECT(request.size <= size && request.size <= MAX_REQUEST &&
           !(request.size && request.refusal));
    return request;
}

static bool is_decided(struct request request)
{
    return request.size || request.refusal;
}

static bool same(struct request a, struct request b)
{
    return a.size == b.size && a.refusal == b.refusal && a.head_only == b.head_only &&
           a.http_1_0 == b.http_1_0 && a.closes == b.closes && a.is_post == b.is_post &&
           a.target_size == b.target_size && a.body_size == b.body_size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    choose_from_bytes(data, size);
    while (size > 0) {
        size_t max_body = choose(2) ? 1000 : 0;
        struct request whole = parse_exactly(data, size, max_body);
        EXPECT(is_decided(whole) || size < MAX_REQUEST);
        /* A long input is split in fewer places, which keeps the time nearly linear. */
        for (size_t split = 0; split < size; split += 1 + choose(1 + split / 16)) {
            struct request part = parse_exactly(data, split, max_body);
            if (is_decided(part)) {
                EXPECT(same(part, whole));
                break;
            }
            EXPECT(whole.size == 0 || split < whole.size);
        }
        if (whole.size == 0)
            break;
        data += whole.size;
        size -= whole.size;
    }
    return 0;
}
