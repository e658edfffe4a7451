#include <stdio.h>
#include <string.h>

#include "train/cli/commands.h"
#include "train/cli/net_options.h"
#include "train/cli/results.h"
#include "train/layers/layer.h"
#include "train/model/blobs.h"
#include "train/model/layer_stats.h"

typedef struct row {
    const Caffe__LayerParameter *layer;
    size_t first_top, end_top;
    sl_layer_stats stats;
    size_t top_bytes;
} row;

typedef struct summary {
    const sl_net *net;
    row *rows;
    size_t count;
    sl_layer_stats total;
    size_t parameter_bytes, gradient_bytes, working_bytes;
} summary;

static sl_status build_summary(const sl_net *net, sl_arena *arena, summary *s, sl_error *err)
{
    const sl_net_info *info = sl_net_get_info(net);
    *s = (summary){.net = net, .count = info->layer_count, .working_bytes = info->arena_bytes};
    s->rows = sl_arena_alloc(arena, s->count, sizeof *s->rows);
    sl_layer_stats *stats = sl_arena_alloc(arena, s->count, sizeof *stats);
    if (!s->rows || !stats)
        return sl_fail_memory(err);
    sl_net_compute_layer_stats(net, stats);
    for (size_t i = 0, top = 0; i < s->count; i++) {
        row *r = &s->rows[i];
        *r = (row){.layer = info->layers[i], .first_top = top, .stats = stats[i]};
        for (; top < sl_net_get_top_count(net) && sl_net_get_top(net, top).layer == r->layer; top++) {
            sl_shape shape = sl_net_get_top(net, top).shape;
            r->top_bytes += sl_shape_count_elements(&shape) * sizeof(float);
        }
        r->end_top = top;
        s->total.parameter_count += stats[i].parameter_count;
        s->total.flops += stats[i].flops;
    }
    s->parameter_bytes = s->total.parameter_count * sizeof(float);
    s->gradient_bytes = info->gradients ? s->parameter_bytes : 0;
    return SL_OK;
}

static json_t *count_to_json(double count)
{
    return count < (double)INT64_MAX ? json_integer((json_int_t)count) : sl_json_create_number(count);
}

static json_t *row_to_json(const summary *s, const row *r)
{
    json_t *tops = json_array();
    for (size_t i = r->first_top; i < r->end_top; i++) {
        sl_net_top top = sl_net_get_top(s->net, i);
        tops = sl_json_append(tops,
                              json_pack("{s:s, s:o}", "name", top.name, "shape", shape_to_json(&top.shape)));
    }
    return json_pack("{s:s?, s:s, s:o, s:I, s:o, s:I}", "name", r->layer->name, "type", r->layer->type,
                     "tops", tops, "parameters", (json_int_t)r->stats.parameter_count, "flops",
                     count_to_json(r->stats.flops), "top_bytes", (json_int_t)r->top_bytes);
}

static sl_status print_json(const summary *s, sl_error *err)
{
    json_t *layers = json_array();
    for (size_t i = 0; i < s->count; i++)
        layers = sl_json_append(layers, row_to_json(s, &s->rows[i]));
    return sl_json_print(
        json_pack("{s:I, s:o, s:I, s:I, s:I, s:o}", "parameters", (json_int_t)s->total.parameter_count,
                  "flops", count_to_json(s->total.flops), "parameter_bytes", (json_int_t)s->parameter_bytes,
                  "gradient_bytes", (json_int_t)s->gradient_bytes, "working_bytes",
                  (json_int_t)s->working_bytes, "layers", layers),
        err);
}

static void print_table(const summary *s)
{
    int name_width = (int)strlen("layer"), type_width = (int)strlen("type");
    for (const row *r = s->rows; r < s->rows + s->count; r++) {
        name_width = SL_MAX(name_width, (int)strlen(sl_layer_get_name(r->layer)));
        type_width = SL_MAX(type_width, (int)strlen(r->layer->type));
    }
    printf("%-*s  %-*s %11s %11s %10s  tops\n", name_width, "layer", type_width, "type", "parameters",
           "MFLOPs", "memory");
    for (const row *r = s->rows; r < s->rows + s->count; r++) {
        printf("%-*s  %-*s %11zu %11.3f %10s", name_width, sl_layer_get_name(r->layer), type_width,
               r->layer->type, r->stats.parameter_count, r->stats.flops / 1e6,
               sl_format_size(r->top_bytes).text);
        for (size_t i = r->first_top; i < r->end_top; i++) {
            sl_net_top top = sl_net_get_top(s->net, i);
            printf("%s%s: %s", i == r->first_top ? "  " : ", ", top.name,
                   top.shape.axes ? sl_shape_format(&top.shape).text : "1");
        }
        putchar('\n');
    }
    printf("\nParameters:     %zu (%s%s)\nForward pass:   %.3f MFLOPs a batch\nWorking memory: %s\n",
           s->total.parameter_count, sl_format_size(s->parameter_bytes).text,
           s->gradient_bytes ? ", and as much for their gradients" : "", s->total.flops / 1e6,
           sl_format_size(s->working_bytes).text);
}

static sl_status print_summary(cli_net *net, const shared_options *shared, Caffe__Phase phase, sl_error *err)
{
    sl_model_options options;
    SL_TRY(open_cli_net(net, shared, phase, &options, err));
    options.backward = options.phase == CAFFE__PHASE__TRAIN;
    options.synthetic_data = true;
    sl_model *model;
    SL_TRY(open_model_for_profiling(net, options, &model, err));
    summary s;
    sl_status status = build_summary(model->net, &net->arena, &s, err);
    if (status == SL_OK && shared->json)
        status = print_json(&s, err);
    else if (status == SL_OK)
        print_table(&s);
    sl_model_close(model);
    return status;
}

sl_status run_summary(int argc, char **argv, sl_error *err)
{
    cli_net net = {0};
    const char *shape = nullptr, *phase = nullptr;
    const sl_option command_options[] = {
        {"model", "FILE", "the net's prototxt", .text = &net.path, .required = true},
        {"shape", "C,H,W", "for images of this size instead of the net's own", .text = &shape},
        {"phase", nullptr, "which of the file's nets (default: TRAIN)", .text = &phase,
         .choices = "TRAIN|TEST"},
        NET_STATE_OPTIONS(net),
        {0},
    };
    sl_syntax syntax = {
        .usage = "train summary --model FILE [options]",
        .description =
            "Lists each layer's tops, parameters, FLOPs and memory for one batch. The working memory of\n"
            "the TRAIN net includes its backward pass.",
        .examples = "  train summary --model lenet.prototxt --shape 1,28,28\n"
                    "  train summary --model deploy.prototxt --phase TEST --batch-size 1 --json\n",
        .options = command_options,
    };
    shared_options shared;
    SL_TRY(parse_options(syntax, &shared, &argc, argv, err));
    net.infer_phase = !phase;
    if (shape)
        SL_TRY(parse_shape(shape, &net.shape, err));
    sl_status status = print_summary(&net, &shared, parse_phase(phase), err);
    close_cli_net(&net);
    return status;
}
