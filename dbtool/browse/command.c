#include <stdlib.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "common/image/draw.h"
#include "common/page/page.h"
#include "dbtool/browse/gallery.h"
#include "dbtool/commands.h"

enum {
    DEFAULT_THUMBNAIL_COUNT = 300,
    MAX_DEFAULT_THUMBNAIL_COUNT = 2000,
    MAX_THUMBNAIL_COUNT = 10000,
    EXAMPLE_LIMIT = 8,
    READ_BUDGET_BYTES = 1 << 30
};

static const unsigned char page_html[] = {
#embed "dbtool/browse/page.html" suffix(, )
    0};
static const unsigned char page_css[] = {
#embed "dbtool/browse/page.css" suffix(, )
    0};
static const unsigned char page_js[] = {
#embed "dbtool/browse/page.js" suffix(, )
    0};

typedef struct browse_job {
    int64_t thumbnail_count;
    bool rgb;
    store_scan scan;
    record_selection selection;
    json_t *data;
} browse_job;

static int add_histogram(json_t *data, const char *name, const uint64_t bins[HISTOGRAM_BINS])
{
    json_t *counts = json_array();
    int failed = 0;
    for (int i = 0; i < HISTOGRAM_BINS; i++)
        failed |= json_array_append_new(counts, json_integer((json_int_t)bins[i]));
    return failed | json_object_set_new(data, name, counts);
}

static sl_status build_page_data(browse_job *job, sl_error *err)
{
    const store_scan *scan = &job->scan;
    json_t *data = job->data = store_scan_to_json(scan);
    int failed = json_object_set_new(data, "store", sl_json_from_string(sl_store_get_path(scan->store)));
    failed |= json_object_set_new(data, "described", json_integer((json_int_t)scan->described_count));
    failed |= json_object_set_new(data, "cards", json_array());
    failed |= add_histogram(data, "box_sizes", scan->box_sizes);
    failed |= add_histogram(data, "box_shapes", scan->box_aspect_ratios);
    failed |= add_histogram(data, "image_sizes", scan->image_sizes);
    for (size_t i = 0; i < scan->classes.count; i++)
        failed |= json_object_set_new(json_array_get(json_object_get(data, "classes"), i), "colour",
                                      json_integer(sl_get_label_color(scan->classes.classes[i].label)));
    return failed ? sl_fail_memory(err) : SL_OK;
}

static sl_status write_page(sl_store *store, char **operands, void *settings, sl_error *err)
{
    SL_TRY(require_images(store, "a gallery", err));
    browse_job *job = settings;
    job->scan =
        (store_scan){store, .read_budget = READ_BUDGET_BYTES, .diagnostics.example_limit = EXAMPLE_LIMIT};
    SL_TRY(store_scan_run(&job->scan, err));
    size_t thumbnail_count = (size_t)job->thumbnail_count;
    if (!thumbnail_count)
        thumbnail_count =
            SL_MIN(DEFAULT_THUMBNAIL_COUNT + job->scan.classes.count, MAX_DEFAULT_THUMBNAIL_COUNT);
    SL_TRY(gallery_select_records(&job->scan, thumbnail_count, &job->selection, err));
    SL_TRY(build_page_data(job, err));
    bool rgb = job->rgb || sl_store_get_summary(store)->rgb;
    SL_TRY(gallery_create_thumbnails(store, &job->selection, rgb, json_object_get(job->data, "cards"), err));
    SL_TRY(sl_page_write(operands[1], (sl_page){page_html, page_css, page_js}, job->data, err));
    sl_log("Wrote %s (%s); open it in a browser", operands[1],
           sl_format_size(sl_file_get_stamp(operands[1]).size).text);
    return SL_OK;
}

sl_status dbtool_browse(int argc, char **argv, sl_error *err)
{
    browse_job job = {0};
    const sl_option options[] = {
        {"pictures", "N", "number of images to show; by default 300 and one for each class, up to 2000",
         .integer = &job.thumbnail_count, .min = 1, .max = MAX_THUMBNAIL_COUNT},
        RGB_OPTION(job.rgb),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool browse STORE OUT.html [options]",
        .description =
            "Writes one self-contained HTML page with charts of the classes and boxes, lint's diagnostics,\n"
            "and a sample of the images that includes the rarest classes.",
        .examples = "  dbtool browse data/voc/trainval voc.html\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    sl_status status = run_on_store(&syntax, argc, argv, write_page, &job, err);
    store_scan_free(&job.scan);
    free(job.selection.records);
    json_decref(job.data);
    return status;
}
