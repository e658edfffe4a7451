#include <stdio.h>
#include <string.h>

#include "common/base/json_builders.h"
#include "common/platform/cpu.h"
#include "train/cli/caffe_flags.h"
#include "train/cli/commands.h"
#include "train/cli/options.h"

/* The GPUs to show. */
typedef struct gpu_range {
    int first, end;
    sl_error count_error;
} gpu_range;

static sl_status find_gpus(int selected_gpu, gpu_range *gpus, sl_error *err)
{
    *gpus = (gpu_range){0};
    if (selected_gpu == SL_NO_GPU) {
        if (sl_gpu_backend->query->count_gpus(&gpus->end, &gpus->count_error) != SL_OK)
            gpus->end = 0;
        return SL_OK;
    }
    SL_TRY(sl_gpu_backend->query->describe_gpu(selected_gpu, &(sl_gpu_info){0}, err));
    gpus->first = selected_gpu;
    gpus->end = selected_gpu + 1;
    return SL_OK;
}

static sl_short_text format_capability(const sl_gpu_info *gpu)
{
    sl_short_text capability;
    snprintf(capability.text, sizeof capability.text, "%d.%d", gpu->architecture / 10,
             gpu->architecture % 10);
    return capability;
}

static json_t *libraries_to_json(void)
{
    json_t *list = json_array();
    const sl_gpu_query_ops *query = sl_gpu_backend->query;
    for (int library = 0; library < query->library_count; library++) {
        sl_short_text version;
        sl_error error;
        bool found = query->get_library_version(library, &version, &error) == SL_OK;
        list = sl_json_append(list, json_pack("{s:s, s:s?, s:o*}", "name", query->get_library_name(library),
                                              "version", found ? version.text : nullptr, "problem",
                                              found ? nullptr : json_string(error.message)));
    }
    return list;
}

static sl_status print_json(const gpu_range *gpus, sl_error *err)
{
    json_t *list = json_array();
    for (int index = gpus->first; index < gpus->end; index++) {
        sl_gpu_info gpu;
        sl_status status = sl_gpu_backend->query->describe_gpu(index, &gpu, err);
        if (status != SL_OK) {
            json_decref(list);
            return status;
        }
        list = sl_json_append(list, json_pack("{s:i, s:s, s:s, s:I, s:s}", "index", index, "name", gpu.name,
                                              "bus_id", gpu.bus_id, "memory", (json_int_t)gpu.memory,
                                              "compute_capability", format_capability(&gpu).text));
    }
    json_t *names = json_array();
    for (const sl_backend *const *backend = sl_backends; *backend; backend++)
        if (sl_is_backend_available(*backend))
            names = sl_json_append(names, json_string((*backend)->name));
    return sl_json_print(json_pack("{s:i, s:o, s:o, s:o*, s:o}", "cores", sl_cpu_get_core_count(), "backends",
                                   names, "gpus", list, "problem",
                                   gpus->end ? nullptr : json_string(gpus->count_error.message), "libraries",
                                   libraries_to_json()),
                         err);
}

static sl_status print_text(const gpu_range *gpus, sl_error *err)
{
    printf("Cores: %d\nCPU backends, fastest first:", sl_cpu_get_core_count());
    for (const sl_backend *const *backend = sl_backends; *backend; backend++)
        if (sl_is_backend_available(*backend))
            printf(" %s", (*backend)->name);
    putchar('\n');
    if (!gpus->end)
        printf("GPUs: none; %s\n", gpus->count_error.message);
    for (int index = gpus->first; index < gpus->end; index++) {
        sl_gpu_info gpu;
        SL_TRY(sl_gpu_backend->query->describe_gpu(index, &gpu, err));
        printf("GPU %d: %s, bus id %s, %s, compute capability %s\n", index, gpu.name, gpu.bus_id,
               sl_format_size(gpu.memory).text, format_capability(&gpu).text);
    }
    const sl_gpu_query_ops *query = sl_gpu_backend->query;
    for (int library = 0; library < query->library_count; library++) {
        sl_short_text version;
        sl_error error;
        bool found = query->get_library_version(library, &version, &error) == SL_OK;
        printf("%s: %s\n", query->get_library_name(library), found ? version.text : error.message);
    }
    return SL_OK;
}

sl_status run_device_query(int argc, char **argv, sl_error *err)
{
    const char *gpu = nullptr;
    bool json = false;
    const sl_option options[] = {
        {"gpu", "N", "show only this GPU, and fail if it is absent", .text = &gpu},
        {"json", nullptr, "print the result as JSON", .flag = &json},
        {0},
    };
    sl_syntax syntax = {
        .usage = "train device_query [options]",
        .description = "Shows this machine's cores, CPU backends, GPUs and CUDA libraries.",
        .examples = "  train device_query\n  train device_query --gpu 1 --json\n",
        .options = options,
    };
    SL_TRY(parse_caffe_style(&syntax, &argc, argv, err));
    SL_TRY(start_single_rank(1, err));
    int selected_gpu;
    gpu_range gpus;
    bool is_list = gpu && (strchr(gpu, ',') || sl_equals_ignore_case(gpu, "all"));
    SL_TRY(parse_gpu(is_list ? nullptr : gpu, &selected_gpu, err));
    SL_TRY(find_gpus(selected_gpu, &gpus, err));
    return json ? print_json(&gpus, err) : print_text(&gpus, err);
}
