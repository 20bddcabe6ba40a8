// Hands the C cases to Google Benchmark, whose flags all apply.
#include <benchmark/benchmark.h>

#include <cstring>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <rota.h>
extern "C" {
#include "frame.h"
}

namespace
{

std::map<std::string, micro_trial *> trials_by_name;
bool any_failed;

const char *figure_name(const micro_trial *trial)
{
    return trial->definition->bytes ? "bytes_per_item" : "ns_per_item";
}

void measure(benchmark::State &state, micro_trial *trial)
{
    while (state.KeepRunningBatch(state.max_iterations)) {
        micro run = micro_measure(trial, state.max_iterations);
        if (run.skipped) {
            std::cerr << "\nskipped " << trial->row << "/" << trial->column << ": " << run.skipped;
            state.SkipWithError(run.skipped);
            return;
        }
        if (*run.failure) {
            std::memcpy(trial->failure, run.failure, sizeof trial->failure);
            any_failed = true;
            state.SkipWithError(run.failure);
            return;
        }
        state.SetIterationTime(run.elapsed_ns / 1e9);
        state.counters[figure_name(trial)] = micro_figure(&run);
    }
}

void add(micro_trial *trial)
{
    std::string name = std::string(trial->row) + "/" + trial->column;
    trials_by_name[name] = trial;
    auto *added = benchmark::RegisterBenchmark(name.c_str(), measure, trial)->UseManualTime();
    if (micro_runs_outside(trial->definition))
        added->Iterations(1);
    else if (trial->definition->iterations)
        added->Iterations(trial->definition->iterations);
}

// Keeps each repetition's figure for the table, and shows only progress and skips meanwhile.
class Collector : public benchmark::BenchmarkReporter
{
    bool ReportContext(const Context &context) override
    {
        PrintBasicContext(&std::cerr, context);
        return true;
    }

    void ReportRuns(const std::vector<Run> &runs) override
    {
        if (runs.empty() || runs[0].run_type != Run::RT_Iteration)
            return;
        const std::string &name = runs[0].run_name.function_name;
        micro_trial *trial = trials_by_name.at(name);
        for (const Run &run : runs) {
            auto figure = run.counters.find(figure_name(trial));
            if (figure != run.counters.end() && trial->figure_count < MICRO_MAX_FIGURES)
                trial->figures[trial->figure_count++] = figure->second;
        }
        if (trial->figure_count)
            std::cerr << '.';
    }
};

} // namespace

int main(int argc, char **argv)
{
    micro_program = argv[0];
    if (argc == 4 && std::strcmp(argv[1], MICRO_OWN_PROCESS) == 0)
        return micro_print_figure(argv[2], argv[3]);

    // A later flag overrides an earlier one.
    std::string defaults[] = {"--benchmark_repetitions=3", "--benchmark_min_time=0.05",
                              "--benchmark_enable_random_interleaving=true"};
    std::vector<char *> words(argv, argv + argc);
    for (std::string &flag : defaults)
        words.insert(words.begin() + 1, &flag[0]);
    int count = static_cast<int>(words.size());
    benchmark::Initialize(&count, words.data());
    if (benchmark::ReportUnrecognizedArguments(count, words.data()))
        return 2;

    bool filtered = !benchmark::GetBenchmarkFilter().empty();
    for (micro_trial *trial = micro_trials(); trial; trial = trial->next)
        if (filtered || !trial->definition->on_request)
            add(trial);
    Collector collector;
    size_t matched = benchmark::RunSpecifiedBenchmarks(&collector);
    benchmark::Shutdown();
    micro_print_table();
    return matched && !any_failed ? 0 : 1;
}
