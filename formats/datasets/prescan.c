#include "formats/datasets/prescan.h"

#include <string.h>

#include "common/base/progress.h"
#include "common/base/random.h"
#include "common/store/checksum.h"
#include "formats/datasets/boxes.h"
#include "formats/datasets/sample_builder.h"

/* A vote margin of this many images decides the box frame, and no more are probed. */
enum { DECISIVE_VOTE_MARGIN = 50 };

typedef struct prescan_state {
    sl_dataset *dataset;
    sl_split *split;
    bool is_selected;
    int64_t stored_vote_margin;
    sl_progress progress;
} prescan_state;

static void hash_bytes(sl_dataset *dataset, const void *data, size_t size)
{
    dataset->fingerprint = sl_checksum_bytes((sl_bytes){data, size}, dataset->fingerprint);
}

static void hash_string(sl_dataset *dataset, const char *text)
{
    hash_bytes(dataset, text, text ? strlen(text) + 1 : 0);
}

static void hash_integer(sl_dataset *dataset, uint64_t number)
{
    dataset->fingerprint = sl_random_hash(dataset->fingerprint, number);
}

/* Returns the file's size. An archive member changes only with the archive. */
static uint64_t hash_file_stamp(sl_dataset *dataset, const sl_source_file *file)
{
    sl_file_stamp stamp =
        file->unpacked ? (sl_file_stamp){.size = file->size} : sl_file_get_stamp(file->path);
    hash_bytes(dataset, &stamp, sizeof stamp);
    return stamp.size;
}

static void hash_annotation(sl_dataset *dataset, const sl_sample *sample)
{
    const double fields[] = {sample->label, sample->stated_width, sample->stated_height, sample->unannotated};
    hash_bytes(dataset, fields, sizeof fields);
    hash_string(dataset, sample->id);
    for (size_t i = 0; i < sample->box_count; i++) {
        const sl_sample_box *box = &sample->boxes[i];
        const double values[] = {box->xmin, box->ymin, box->xmax, box->ymax, box->label, box->difficult};
        hash_bytes(dataset, values, sizeof values);
        hash_bytes(dataset, &box->id, sizeof box->id);
    }
}

static void hash_classes(sl_dataset *dataset)
{
    const sl_classes *classes = dataset->classes;
    for (size_t i = 0; i < classes->count; i++)
        hash_string(dataset, classes->names[i]);
}

static void vote_on_frame(prescan_state *scan, const sl_sample *sample)
{
    sl_image_info image;
    if (!sample->box_count || sample->normalized || scan->dataset->options.box_frame ||
        scan->stored_vote_margin >= DECISIVE_VOTE_MARGIN ||
        scan->stored_vote_margin <= -DECISIVE_VOTE_MARGIN || !sl_source_probe_image(sample->file, &image))
        return;
    sl_box_frame frame = sl_sample_infer_box_frame(sample, &image);
    scan->stored_vote_margin += (frame == SL_FRAME_STORED) - (frame == SL_FRAME_UPRIGHT);
}

static sl_status scan_sample(void *context, const sl_sample *sample, sl_error *)
{
    prescan_state *scan = context;
    sl_progress_add(&scan->progress, 1);
    vote_on_frame(scan, sample);
    if (!scan->is_selected)
        return SL_OK;
    scan->split->expected_samples++;
    hash_string(scan->dataset, sample->source);
    scan->split->expected_bytes += sample->token_count * sizeof *sample->tokens;
    if (!sample->error && !sample->tokens) {
        scan->split->expected_bytes += hash_file_stamp(scan->dataset, sample->file);
        hash_annotation(scan->dataset, sample);
    }
    return SL_OK;
}

static sl_status walk_splits(prescan_state *scan, size_t total_split_count, sl_error *err)
{
    sl_dataset *dataset = scan->dataset;
    for (size_t i = 0; i < total_split_count; i++) {
        scan->split = &dataset->splits[i];
        scan->is_selected = i < dataset->split_count;
        hash_string(dataset, scan->split->name);
        sl_status status = sl_sample_builder_walk_split(dataset, scan->split, scan_sample, scan, err);
        if (scan->is_selected || status == SL_INTERRUPTED || status == SL_NO_MEMORY)
            SL_TRY(status);
    }
    return SL_OK;
}

/* Tools write a list for every standard split, even an empty one. */
static sl_status drop_empty_splits(sl_dataset *dataset, sl_error *err)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < dataset->split_count; i++)
        if (dataset->splits[i].expected_samples)
            dataset->splits[kept_count++] = dataset->splits[i];
    dataset->split_count = kept_count;
    if (!kept_count && dataset->format->sequences)
        return sl_fail(err, SL_INVALID, "%s: holds no text; put a sequence on each line",
                       dataset->source->path);
    return kept_count ? SL_OK
                      : sl_fail(err, SL_INVALID,
                                "%s: holds no images; check the source, or say where they are with --images",
                                dataset->source->path);
}

static sl_status scan_samples(sl_dataset *dataset, size_t total_split_count, sl_error *err)
{
    prescan_state scan = {
        .dataset = dataset,
        .progress = sl_progress_start("Scanning", dataset->format->sequences ? "sequences" : "images", 0)};
    sl_status status = walk_splits(&scan, total_split_count, err);
    sl_progress_cancel(&scan.progress);
    SL_TRY(status);
    const char *requested_frame = dataset->options.box_frame;
    if (requested_frame || scan.stored_vote_margin)
        dataset->box_frame =
            (requested_frame ? strcmp(requested_frame, "stored") == 0 : scan.stored_vote_margin > 0)
                ? SL_FRAME_STORED
                : SL_FRAME_UPRIGHT;
    return drop_empty_splits(dataset, err);
}

sl_status sl_source_scan(sl_dataset *dataset, size_t total_split_count, sl_error *err)
{
    const sl_dataset_options *options = &dataset->options;
    hash_string(dataset, dataset->format->name);
    if (!dataset->source->directory)
        hash_file_stamp(dataset, &(sl_source_file){.path = dataset->source->path});
    for (size_t i = 0; (dataset->format->raw || dataset->format->sequences) && i < dataset->split_count; i++)
        for (size_t j = 0; j < dataset->splits[i].file_count; j++)
            hash_file_stamp(dataset, dataset->splits[i].files[j]);
    if (!dataset->format->raw)
        SL_TRY(scan_samples(dataset, total_split_count, err));
    hash_classes(dataset);
    hash_string(dataset, options->box_scale);
    hash_integer(dataset, dataset->box_frame);
    hash_integer(dataset, options->coarse);
    hash_integer(dataset, options->shuffle ? options->seed + 1 : 0);
    SL_TRY(sl_classes_finalize(dataset->classes, err));
    dataset->class_names = dataset->classes->names;
    dataset->class_count = dataset->classes->count;
    return SL_OK;
}
