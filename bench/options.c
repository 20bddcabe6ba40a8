#include "bench/options.h"

#include <string.h>
#include <strings.h>

enum { DEFAULT_TIMEOUT_SECONDS = 300 };

struct parser {
    struct options *options;
    const char *const *next, *const *end;
    struct line *problem;
    const char *name; /* of the option in hand, without its dashes; not terminated */
    size_t name_length;
    const char *attached; /* what followed its "=", if it had one */
    bool all;             /* "all" was among the workloads */
};

static bool named(const struct parser *parser, const char *name)
{
    return strlen(name) == parser->name_length &&
           strncasecmp(name, parser->name, parser->name_length) == 0;
}

static bool take_text(struct parser *parser, const char *name, const char **text)
{
    *text = parser->attached;
    if (!*text && parser->next < parser->end && strncmp(*parser->next, "--", 2) != 0)
        *text = *parser->next++;
    return (*text && **text) || FAIL(parser->problem, "--%s needs a value", name);
}

static bool take_nothing(struct parser *parser, const char *name)
{
    return !parser->attached || FAIL(parser->problem, "--%s takes no value", name);
}

static bool take_server(struct parser *parser)
{
    struct options *options = parser->options;
    if (options->server_count == MAX_SERVERS)
        return FAIL(parser->problem, "--server: at most %d can be given", MAX_SERVERS);
    return take_text(parser, "server", &options->servers[options->server_count++]);
}

static bool take_option(struct parser *parser)
{
    struct options *options = parser->options;
    const char *text = NULL;

    for (enum axis axis = 0; axis < AXES; axis++)
        if (named(parser, axes[axis].name))
            return take_text(parser, axes[axis].name, &text) &&
                   sweep_parse(axis, text, &options->sweeps[axis], parser->problem);

    const struct {
        const char *name;
        uint64_t *value;
        enum unit unit;
        uint64_t least, most;
    } numbers[] = {
        {"duration", &options->duration_ns, UNIT_NANOSECONDS, MILLISECOND, LONGEST_ROUND},
        {"warmup", &options->warmup_ns, UNIT_NANOSECONDS, MILLISECOND, LONGEST_ROUND},
        {"spin", &options->spin_ns, UNIT_NANOSECONDS, MICROSECOND, LONGEST_SPIN},
        {"timeout", &options->timeout_ns, UNIT_NANOSECONDS, MILLISECOND, 24 * LONGEST_ROUND},
        {"rounds", &options->rounds, UNIT_COUNT, 1, MAX_ROUNDS},
        {"seed", &options->seed, UNIT_COUNT, 0, 1000000000},
        {"threshold", &options->threshold_percent, UNIT_PERCENT, 0, 1000},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (named(parser, numbers[i].name))
            return take_text(parser, numbers[i].name, &text) &&
                   bounded_parse(numbers[i].name, text, strlen(text), numbers[i].unit,
                                 numbers[i].least, numbers[i].most, numbers[i].value,
                                 parser->problem);

    const struct {
        const char *name;
        const char **value;
    } texts[] = {
        {"backend", &options->backends}, {"backends", &options->backends}, {"only", &options->only},
        {"peers", &options->peers},      {"json", &options->json},         {"html", &options->html},
        {"svg", &options->svg},          {"remote", &options->address},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (named(parser, texts[i].name))
            return take_text(parser, texts[i].name, texts[i].value);

    if (named(parser, "server"))
        return take_server(parser);
    if (named(parser, "quick")) {
        options->quick = true;
        return take_nothing(parser, "quick");
    }
    return FAIL(parser->problem, "unknown option --%.*s; try --help",
                parser->name_length < 40 ? (int)parser->name_length : 40, parser->name);
}

static bool take_operand(struct parser *parser, const char *operand)
{
    struct options *options = parser->options;
    struct line *problem = parser->problem;
    if (options->command == COMMAND_SERVE) {
        if (options->address)
            return FAIL(problem, "serve takes one address, and '%.40s' is a second", operand);
        options->address = operand;
        return true;
    }
    if (options->command == COMMAND_COMPARE) {
        if (options->compared[1])
            return FAIL(problem, "compare takes two files, and '%.40s' is a third", operand);
        options->compared[options->compared[0] != NULL] = operand;
        return true;
    }
    struct line name = {""};
    list_next(&operand, &name);
    do {
        const struct workload *workload = workload_find(name.text);
        bool all = strcasecmp(name.text, "all") == 0;
        if (!workload && !all)
            return FAIL(problem, "unknown workload '%.40s'; try --help", name.text);
        parser->all |= all;
        if (workload)
            options->chosen[workload - workloads] = true;
    } while (list_next(&operand, &name));
    return true;
}

/* Follows take_option(), so that an unknown option is called that. */
static bool suits_command(const struct parser *parser)
{
    enum command command = parser->options->command;
    enum command owner = named(parser, "threshold") ? COMMAND_COMPARE : COMMAND_RUN;
    if (named(parser, "timeout") || (command == COMMAND_SERVE && named(parser, "peers")))
        owner = COMMAND_SERVE;
    if (owner == command)
        return true;
    bool running = command == COMMAND_RUN;
    return FAIL(parser->problem, "--%.*s %s %s", (int)parser->name_length, parser->name,
                running ? "applies only to" : "does not apply to",
                (running ? owner : command) == COMMAND_SERVE ? "serve" : "compare");
}

static bool suits_network(const struct options *options, struct line *problem)
{
    if (options->server_count)
        return FAIL(problem,
                    "--server cannot be remote: the other host runs only its own programs");
    if (options->peers)
        return FAIL(problem, "--peers cannot be remote: give it to 'rota-bench serve'");
    for (size_t i = 0; i < WORKLOADS; i++)
        if (options->chosen[i] && !workload_can_be_remote(&workloads[i], problem))
            return false;
    for (enum axis axis = 0; axis < AXES; axis++)
        if (!sweep_can_be_remote(axis, &options->sweeps[axis], problem))
            return false;
    return true;
}

/* Naming no workload means all but the slow ones. An option that none of them uses is a mistake. */
static bool settle_workloads(struct options *options, bool all, struct line *problem)
{
    bool any = false;
    for (size_t i = 0; i < WORKLOADS; i++)
        any |= options->chosen[i];
    for (size_t i = 0; i < WORKLOADS && (all || !any); i++) {
        struct line unused;
        options->chosen[i] = (all || !(workloads[i].traits & TRAIT_ON_REQUEST)) &&
                             (!options->address || workload_can_be_remote(&workloads[i], &unused));
    }

    for (enum axis axis = 0; axis < AXES; axis++) {
        bool used = false;
        for (size_t i = 0; i < WORKLOADS; i++)
            used |= options->chosen[i] && workloads[i].defaults[axis];
        if (options->sweeps[axis].count && !used)
            return FAIL(problem, "--%s does not apply to the chosen workloads", axes[axis].name);
    }
    return true;
}

bool options_parse(struct options *options, size_t count, const char *const *arguments,
                   struct line *problem)
{
    *options = (struct options){
        .seed = 1, .timeout_ns = DEFAULT_TIMEOUT_SECONDS * SECOND, .threshold_percent = 5};
    struct parser parser = {options, arguments, arguments + count, problem};
    if (count && strcasecmp(arguments[0], "compare") == 0)
        options->command = COMMAND_COMPARE;
    if (count && strcasecmp(arguments[0], "serve") == 0)
        options->command = COMMAND_SERVE;
    parser.next += options->command != COMMAND_RUN;

    while (parser.next < parser.end) {
        const char *argument = *parser.next++;
        if (list_has("--help -h --version", argument)) {
            options->command = list_has("--version", argument) ? COMMAND_VERSION : COMMAND_HELP;
            return true;
        }
        if (argument[0] != '-') {
            if (!take_operand(&parser, argument))
                return false;
            continue;
        }
        if (argument[1] != '-')
            return FAIL(problem, "unknown option %.40s; try --help", argument);
        parser.name = argument + 2;
        parser.name_length = strcspn(parser.name, "=");
        parser.attached = parser.name[parser.name_length] ? strchr(argument, '=') + 1 : NULL;
        if (!take_option(&parser) || !suits_command(&parser))
            return false;
    }

    if (options->command == COMMAND_COMPARE)
        return options->compared[1] || FAIL(problem, "compare needs two files: OLD.json NEW.json");
    if (options->command == COMMAND_SERVE)
        return options->address || FAIL(problem, "serve needs an address to listen at: HOST:PORT");
    return (!options->address || suits_network(options, problem)) &&
           settle_workloads(options, parser.all, problem);
}
