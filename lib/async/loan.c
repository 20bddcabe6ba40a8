#include "async/loan.h"

#include "async/promise.h"

static struct promise *loan_at(struct list_node *node)
{
    return LIST_OBJECT(node, struct promise, line_node);
}

/* Each lender serves its promises in the order in which they were made. */
static bool is_newer(const struct promise *loan, const struct promise *other)
{
    return (int32_t)(loan->generation - other->generation) > 0;
}

/* Loans nearly always return in the order of their taking, or in the reverse. */
static void list_returned(struct list *returned, struct promise *loan)
{
    struct list_node *successor = NULL;
    if (returned->last && is_newer(loan, loan_at(returned->last))) {
        for (successor = returned->first; !is_newer(loan, loan_at(successor));)
            successor = successor->next;
    }
    list_insert(returned, &loan->line_node, successor);
}

void rota__loan_return(rota_loop *loop, struct promise *loan)
{
    ASSERT(loan->flags & PROMISE_LENT && loan->flags & PROMISE_SETTLED);
    list_returned(&promises_of(loop)->returned, loan);
    want_end_of_drain(loop);
}

void rota__value_return_loan(rota_value *value)
{
    rota__loan_return(value->handle.loop, value->owner);
}

void rota__loans_put_back(rota_loop *loop)
{
    struct promises *promises = usable_promises(loop);
    if (LIKELY(!promises || !promises->returned.first))
        return;
    struct list returned = promises->returned;
    struct list taken_back = {0};
    promises->returned = (struct list){0};
    for (struct promise *loan; (loan = loan_at(list_take_first(&returned))) != NULL;) {
        if (loan->lender.calls->put_back(loop, loan->lender.id, &loan->value))
            list_append(&taken_back, &loan->line_node);
        else
            rota__loan_return(loop, loan);
    }
    for (struct promise *loan; (loan = loan_at(list_take_first(&taken_back))) != NULL;) {
        struct lender lender = loan->lender;
        promise_free(loop, loan);
        if (lender.calls->offer_again)
            lender.calls->offer_again(loop, lender.id);
    }
}

/* Nested lists are put on `arrays`, so that their depth costs no stack. */
static void hear(rota_loop *loop, rota_value *value, struct lifo *arrays)
{
    if (value->destroy == rota__value_return_loan) {
        struct promise *loan = value->owner;
        *value = loan->value;
        promise_free(loop, loan);
    } else if (value_is_lent(value)) {
        lifo_push(arrays, &array_of(value)->node);
    }
}

void rota__value_hear(rota_loop *loop, rota_value *value)
{
    struct lifo arrays = {0};
    hear(loop, value, &arrays);
    while (arrays.first) {
        struct value_array *array = CONTAINER_OF(lifo_pop(&arrays), struct value_array, node);
        array->has_loans = false;
        for (size_t i = 0; i < array->count; i++)
            hear(loop, &array->items[i], &arrays);
    }
}

void rota__loans_recall(rota_loop *loop, const struct lender_calls *calls)
{
    struct promises *promises = promises_of(loop);
    struct list recalled = {0};
    struct promise *loan;
    promises->returned = (struct list){0}; /* the others are freed with the loop's promises */
    SLAB_FOR_EACH (&promises->slab, index, loan) {
        if (loan->flags & PROMISE_LENT && loan->lender.calls == calls)
            list_returned(&recalled, loan);
    }
    LIST_FOR_EACH (&recalled, struct promise, line_node, each) {
        calls->put_back(loop, each->lender.id, &each->value);
        each->value = plain_value(-ECANCELED);
    }
    while ((loan = loan_at(list_take_first(&recalled))) != NULL)
        calls->offer_again(loop, loan->lender.id);
}
