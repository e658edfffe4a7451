#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/json.h"
#include "common/image/resize.h"
#include "common/store/reader.h"
#include "train/cli/commands.h"
#include "train/cli/draw_detections.h"
#include "train/cli/net_options.h"
#include "train/ir/box_math.h"

enum { GAP = 4, MIN_CELL_SIZE = 224 };

typedef struct image_grid {
    sl_loader *loader;
    int columns, zoom;
    sl_image canvas, sample, cell;
    sl_prediction *annotations;
} image_grid;

/* Inverts the mean subtraction and scaling. A mean image is approximated by its average color. */
static sl_status denormalize_pixels(image_grid *grid, const float *values, sl_error *err)
{
    const sl_transform *transform = sl_loader_get_transform(grid->loader);
    sl_image_shape shape = transform->output;
    bool rgb = sl_store_get_summary(sl_loader_store(grid->loader))->rgb;
    SL_TRY(sl_image_reshape(&grid->sample, 3, shape.height, shape.width, err));
    for (size_t i = 0; i < sl_image_get_size(&grid->sample); i++) {
        size_t c = shape.channels < 3 ? 0 : rgb ? 2 - i % 3 : i % 3;
        float mean = transform->mean_image.values ? transform->fill_values[c] : transform->mean_values[c];
        float value =
            values[i / 3 * shape.channels + c] / transform->geometry_settings.transform->scale + mean;
        grid->sample.pixels[i] = (uint8_t)lrintf(fminf(fmaxf(value, 0), 255));
    }
    return sl_image_resize(&grid->sample, shape.height * grid->zoom, shape.width * grid->zoom, &grid->cell,
                           err);
}

static sl_prediction make_annotation(const sl_loader_info *info, float label, sl_rect box)
{
    bool has_name = label >= 0 && label < (float)info->class_count;
    return (sl_prediction){(int)label, has_name ? info->class_names[(size_t)label] : nullptr, -1, box};
}

static sl_status add_cell(image_grid *grid, const sl_batch *batch, size_t image, int cell_index,
                          sl_error *err)
{
    const sl_loader_info *info = sl_loader_get_info(grid->loader);
    SL_TRY(
        denormalize_pixels(grid, batch->images + image * info->height * info->width * info->channels, err));
    size_t count = 0;
    const float *row = batch->labels + image * info->max_boxes * SL_BOX_VALUES;
    for (; count < (size_t)info->max_boxes && row[SL_BOX_IMAGE] >= 0; row += SL_BOX_VALUES)
        grid->annotations[count++] =
            make_annotation(info, row[SL_BOX_LABEL], sl_rect_load(row + SL_BOX_CORNERS));
    if (!info->max_boxes)
        grid->annotations[count++] = make_annotation(info, batch->labels[image], (sl_rect){0, 0, 1, 1});
    draw_predictions(&grid->cell, grid->annotations, count, info->max_boxes > 0);
    int top = cell_index / grid->columns * (grid->cell.height + GAP),
        left = cell_index % grid->columns * (grid->cell.width + GAP);
    for (int y = 0; y < grid->cell.height; y++)
        memcpy(sl_image_get_row(&grid->canvas, top + y) + 3 * (size_t)left, sl_image_get_row(&grid->cell, y),
               sl_image_get_row_size(&grid->cell));
    return SL_OK;
}

static sl_status fill_grid(image_grid *grid, int count, sl_error *err)
{
    const sl_loader_info *info = sl_loader_get_info(grid->loader);
    grid->columns = (int)ceil(sqrt(count));
    grid->zoom = SL_DIV_UP(MIN_CELL_SIZE, SL_MAX(info->height, info->width));
    grid->annotations = calloc((size_t)info->max_boxes + 1, sizeof *grid->annotations);
    if (!grid->annotations)
        return sl_fail_memory(err);
    SL_TRY(sl_image_reshape(&grid->canvas, 3,
                            SL_DIV_UP(count, grid->columns) * (info->height * grid->zoom + GAP) - GAP,
                            grid->columns * (info->width * grid->zoom + GAP) - GAP, err));
    memset(grid->canvas.pixels, 255, sl_image_get_size(&grid->canvas));
    SL_TRY(sl_loader_start(grid->loader, 0, (uint64_t)count, err));
    for (int cell_index = 0; cell_index < count;) {
        const sl_batch *batch;
        SL_TRY(sl_loader_next(grid->loader, &batch, err));
        for (int image = 0; image < batch->count; image++)
            SL_TRY(add_cell(grid, batch, (size_t)image, cell_index++, err));
    }
    return SL_OK;
}

static sl_status write_preview(sl_model_options options, int count, const char *path, bool json,
                               sl_error *err)
{
    sl_model *model;
    options.float_batches = true;
    SL_TRY(sl_model_open(&options, &model, err));
    image_grid grid = {.loader = sl_model_get_loader(model)};
    sl_status status = sl_model_require_loader(model, err);
    if (status == SL_OK && sl_loader_get_packer(grid.loader))
        status = sl_fail(err, SL_INVALID, "%s: holds sequences, not images; see one with 'dbtool get'",
                         sl_loader_get_info(grid.loader)->source);
    if (status == SL_OK)
        status = fill_grid(&grid, count, err);
    if (status == SL_OK)
        status = write_image_file(path, &grid.canvas, err);
    if (status == SL_OK && json)
        status = sl_json_print(json_pack("{ss si}", "path", path, "samples", count), err);
    else if (status == SL_OK)
        printf("%s: %d samples\n", path, count);
    sl_image_free(&grid.canvas);
    sl_image_free(&grid.sample);
    sl_image_free(&grid.cell);
    free(grid.annotations);
    sl_model_close(model);
    return status;
}

sl_status run_preview(int argc, char **argv, sl_error *err)
{
    cli_net net = {0};
    int64_t count = 16;
    const char *path = "preview.png", *phase = "TRAIN";
    const sl_option command_options[] = {
        {"model", "FILE", "the net's prototxt", .text = &net.path, .required = true},
        {"out", "FILE", "the image to write, .png or .jpg (default: preview.png)", .text = &path},
        {"count", "N", "samples to show (default: 16)", .integer = &count, .min = 1, .max = 1024},
        {"phase", nullptr, "whose data to show (default: TRAIN)", .text = &phase, .choices = "TRAIN|TEST"},
        NET_STATE_OPTIONS(net),
        {0},
    };
    sl_syntax syntax = {
        .usage = "train preview --model FILE [options]",
        .description =
            "Draws the first samples of a run as the net will see them, augmented, with their boxes or "
            "labels.",
        .examples = "  train preview --model net.prototxt --train-data bccd/trainval --out sheet.png\n",
        .options = command_options,
    };
    shared_options shared;
    SL_TRY(parse_options(syntax, &shared, &argc, argv, err));
    sl_model_options options;
    sl_status status = open_cli_net(&net, &shared, parse_phase(phase), &options, err);
    if (status == SL_OK)
        status = write_preview(options, (int)count, path, shared.json, err);
    close_cli_net(&net);
    return status;
}
