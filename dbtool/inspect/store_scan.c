#include "dbtool/inspect/store_scan.h"

#include <inttypes.h>
#include <math.h>

#include "common/base/progress.h"
#include "common/base/random.h"
#include "dbtool/inspect/lint_rules.h"

/* Duplicates are often adjacent, so records are sampled in runs. Each read has a fixed overhead, in bytes. */
enum { RUN_RECORDS = 16, READ_OVERHEAD_BYTES = 256 };

typedef struct scan_pass {
    store_scan *scan;
    image_baseline baseline;
    uint64_t stride; /* One run in every `stride` is read; none if it is 0. */
    duplicate_finder duplicates;
    sl_progress progress;
    sl_buffer value, scratch;
    sl_record record;
} scan_pass;

/* Samples a few records across the store to estimate the image baseline and the cost of a full read. */
static sl_status estimate_baseline(scan_pass *pass, sl_error *err)
{
    store_scan *scan = pass->scan;
    uint64_t records = sl_store_count_records(scan->store),
             sample_count = SL_MIN(records, BASELINE_SAMPLE_COUNT);
    sl_image_shape shapes[BASELINE_SAMPLE_COUNT];
    size_t readable_count = 0;
    double cost = 0;
    for (uint64_t i = 0; i < sample_count; i++) {
        SL_TRY(read_record(scan->store, sl_random_permute_index(0, i, records), &pass->value, &pass->record,
                           err));
        scan->detection |= pass->record.detection;
        shapes[readable_count] = describe_record((sl_bytes){0}, &pass->record).shape;
        readable_count += shapes[readable_count].width > 0;
        cost += (double)(pass->value.size + READ_OVERHEAD_BYTES) * (double)records / (double)sample_count;
    }
    pass->baseline = compute_image_baseline(shapes, readable_count);
    if (scan->read_budget)
        pass->stride = (uint64_t)fmax(ceil(cost / (double)scan->read_budget), 1);
    return SL_OK;
}

/* `center` is the value at the center of the middle bin. */
static void add_to_histogram(uint64_t bins[HISTOGRAM_BINS], double value, double center)
{
    double bin = round(2 * log2(value / center)) + (HISTOGRAM_BINS - 1) / 2.0;
    bins[(int)fmin(fmax(bin, 0), HISTOGRAM_BINS - 1)]++;
}

static void update_statistics(store_scan *scan, const sl_record_info *info)
{
    scan->described_count++;
    scan->box_count += info->box_count;
    sl_image_shape shape = info->shape;
    if (shape.width < 1 || shape.height < 1)
        return;
    add_to_histogram(scan->image_sizes, SL_MAX(shape.width, shape.height), 256 * sqrt(2));
    for (size_t i = 0; i < info->box_count; i++) {
        const sl_record_box *box = &info->boxes[i];
        double width = box->xmax - box->xmin, height = box->ymax - box->ymin;
        if (box_has_area(box)) {
            add_to_histogram(scan->box_sizes, sqrt(width * height), sqrt(2) / 16);
            add_to_histogram(scan->box_aspect_ratios, width * shape.width / (height * shape.height), 1);
        }
    }
}

static sl_status analyze_record(scan_pass *pass, uint64_t record, const sl_record_info *info, sl_error *err)
{
    store_scan *scan = pass->scan;
    update_statistics(scan, info);
    lint_image(&scan->diagnostics, &pass->baseline, record, info);
    if (scan->detection)
        SL_TRY(lint_boxes(&scan->diagnostics, record, info, &pass->scratch, err));
    sl_status status = label_histogram_add_record(&scan->classes, record, info, scan->detection, err);
    return status == SL_OK ? SL_OK : fail_in_record(err, status, scan->store, record);
}

static bool is_in_sample(const scan_pass *pass, uint64_t record)
{
    return pass->stride && record / RUN_RECORDS % pass->stride == 0;
}

static sl_status fingerprint_record(scan_pass *pass, uint64_t record, bool in_other, sl_error *err)
{
    sl_store *store = in_other ? pass->scan->other : pass->scan->store;
    SL_TRY(read_record(store, record, &pass->value, &pass->record, err));
    return duplicates_add(&pass->duplicates, record, &pass->record, in_other, err);
}

static sl_status visit_record(void *context, uint64_t record, const sl_record_info *info, sl_error *err)
{
    scan_pass *pass = context;
    sl_progress_add(&pass->progress, 1);
    bool sampled = is_in_sample(pass, record), first_round = pass->duplicates.round == 0;
    if (sampled)
        SL_TRY(fingerprint_record(pass, record, false, err));
    if (!first_round)
        return SL_OK;
    pass->scan->read_count += sampled;
    if (!sl_store_get_summary(pass->scan->store)->bare)
        return analyze_record(pass, record, info, err);
    if (!sampled)
        return SL_OK;
    sl_record_info full = describe_record(info->key, &pass->record);
    return analyze_record(pass, record, &full, err);
}

static sl_status run_rounds(scan_pass *pass, sl_error *err)
{
    store_scan *scan = pass->scan;
    uint64_t records = sl_store_count_records(scan->store),
             other_count = scan->other ? sl_store_count_records(scan->other) : 0;
    uint64_t rounds = duplicates_get_round_count((pass->stride ? records / pass->stride : 0) + other_count);
    pass->duplicates.round_count = rounds;
    pass->progress = sl_progress_start("Checking", "records", rounds * (records + other_count));
    for (uint64_t round = 0; round < rounds; round++) {
        SL_TRY(sl_store_visit(scan->store, 0, records, visit_record, pass, err));
        for (uint64_t record = 0; record < other_count; record++) {
            SL_TRY(fingerprint_record(pass, record, true, err));
            sl_progress_add(&pass->progress, 1);
        }
        SL_TRY(duplicates_report(&pass->duplicates, scan->store, scan->other, &scan->diagnostics, err));
    }
    sl_progress_finish(&pass->progress);
    return SL_OK;
}

sl_status store_scan_run(store_scan *scan, sl_error *err)
{
    scan_pass pass = {.scan = scan};
    sl_status status = estimate_baseline(&pass, err);
    if (status == SL_OK)
        status = run_rounds(&pass, err);
    duplicates_free(&pass.duplicates);
    sl_buffer_free(&pass.value);
    sl_buffer_free(&pass.scratch);
    sl_record_free(&pass.record);
    SL_TRY(status);
    const sl_store_summary *summary = sl_store_get_summary(scan->store);
    SL_TRY(label_histogram_finish(&scan->classes, summary, scan->detection, err));
    lint_classes(&scan->diagnostics, &scan->classes, scan->detection, summary,
                 scan->other ? sl_store_get_summary(scan->other) : nullptr);
    return SL_OK;
}

json_t *store_scan_to_json(const store_scan *scan)
{
    const sl_store_summary *summary = sl_store_get_summary(scan->store);
    json_t *classes = json_array();
    for (size_t i = 0; i < scan->classes.count; i++)
        classes = sl_json_append(classes, label_bin_to_json(&scan->classes.classes[i], summary));
    return json_pack("{sI sI sb sI so so}", "records", (json_int_t)summary->records, "records_read",
                     (json_int_t)scan->read_count, "detection", scan->detection, "boxes",
                     (json_int_t)scan->box_count, "classes", classes, "findings",
                     diagnostics_to_json(&scan->diagnostics));
}

void store_scan_free(store_scan *scan)
{
    diagnostics_free(&scan->diagnostics);
    label_histogram_free(&scan->classes);
}
