#include <stdio.h>

#include "common/base/files.h"
#include "common/base/json_builders.h"
#include "common/base/path.h"
#include "common/base/print_escaped.h"
#include "train/cli/commands.h"
#include "train/cli/deployment_options.h"
#include "train/cli/draw_detections.h"

typedef struct predict_session {
    shared_options shared;
    deployed_net deployed;
    const char *output_directory;
    int64_t top_k;
    double threshold;
    sl_predictor *predictor;
    sl_buffer file;
    sl_image_decoder decoder;
    sl_image image;
    json_t *results, *written_paths;
} predict_session;

static json_t *prediction_to_json(const sl_prediction *prediction, bool has_boxes)
{
    json_t *entry = json_pack("{ss? si so}", "name", prediction->name, "label", prediction->label, "score",
                              sl_json_create_number(prediction->score));
    if (has_boxes &&
        json_object_update_new(entry, json_pack("{sf sf sf sf}", "xmin", prediction->box.x1, "ymin",
                                                prediction->box.y1, "xmax", prediction->box.x2, "ymax",
                                                prediction->box.y2))) {
        json_decref(entry);
        return nullptr;
    }
    return entry;
}

static sl_status print_predictions(predict_session *s, const char *path, const sl_prediction *predictions,
                                   size_t count, sl_error *err)
{
    bool has_boxes = sl_predictor_is_detector(s->predictor);
    float width = (float)s->image.width, height = (float)s->image.height;
    if (s->shared.json) {
        json_t *list = json_array();
        for (size_t i = 0; i < count; i++)
            list = sl_json_append(list, prediction_to_json(&predictions[i], has_boxes));
        json_t *entry = json_pack("{ss si si so}", "source", path, "width", s->image.width, "height",
                                  s->image.height, has_boxes ? "boxes" : "classes", list);
        return json_array_append_new(s->results, entry)
                   ? sl_fail(err, SL_INVALID, "its name is not UTF-8, as JSON needs; rename it")
                   : SL_OK;
    }
    if (!count) {
        sl_print_escaped_string(path);
        printf("\tnothing above %g\n", s->threshold);
    }
    for (const sl_prediction *prediction = predictions; prediction < predictions + count; prediction++) {
        sl_print_escaped_string(path);
        putchar('\t');
        sl_print_escaped_string(sl_prediction_get_name(prediction).text);
        printf("\t%.4f", prediction->score);
        if (has_boxes)
            printf("\t%.1f\t%.1f\t%.1f\t%.1f", prediction->box.x1 * width, prediction->box.y1 * height,
                   prediction->box.x2 * width, prediction->box.y2 * height);
        putchar('\n');
    }
    return SL_OK;
}

/* The suffix protects the originals in the same directory, and a number disambiguates duplicate names. */
static sl_status write_annotated_image(predict_session *s, const char *path, const sl_prediction *predictions,
                                       size_t count, sl_error *err)
{
    const char *name = sl_path_get_basename(path), *dot = strrchr(name, '.');
    int length = (int)(dot ? (size_t)(dot - name) : strlen(name));
    sl_path target;
    SL_TRY(sl_path_format(&target, err, "%s/%.*s.predicted.png", s->output_directory, length, name));
    for (int copy = 2; json_object_get(s->written_paths, target.text); copy++)
        SL_TRY(sl_path_format(&target, err, "%s/%.*s-%d.predicted.png", s->output_directory, length, name,
                              copy));
    if (json_object_set_new_nocheck(s->written_paths, target.text, json_true()))
        return sl_fail_memory(err);
    draw_predictions(&s->image, predictions, count, sl_predictor_is_detector(s->predictor));
    return write_image_file(target.text, &s->image, err);
}

static sl_status predict_image(predict_session *s, const char *path, sl_error *err)
{
    const sl_prediction *predictions;
    size_t count, shown = 0;
    SL_TRY(sl_image_decode(&s->decoder, sl_buffer_get_bytes(&s->file), (sl_decode_request){.channels = 3},
                           &s->image, err));
    SL_TRY(sl_predictor_run(s->predictor, &s->image, &predictions, &count, err));
    while (shown < count && (sl_predictor_is_detector(s->predictor) ? predictions[shown].score >= s->threshold
                                                                    : shown < (size_t)s->top_k))
        shown++;
    SL_TRY(print_predictions(s, path, predictions, shown, err));
    return s->output_directory ? write_annotated_image(s, path, predictions, shown, err) : SL_OK;
}

static sl_status predict_file(predict_session *s, const char *path, sl_error *err)
{
    SL_TRY(sl_read_file(path, INT32_MAX, &s->file, err));
    sl_status status = predict_image(s, path, err);
    return status == SL_OK ? SL_OK : sl_fail_with_prefix(err, status, "%s", path);
}

static bool has_image_extension(const char *name)
{
    static const char *const extensions[] = {".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".pbm"};
    for (size_t i = 0; i < SL_COUNT(extensions); i++)
        if (sl_ends_with_ignore_case(name, extensions[i]))
            return name[0] != '.' && !sl_ends_with_ignore_case(name, ".predicted.png");
    return false;
}

static sl_status predict_directory(predict_session *s, const char *directory, sl_error *err)
{
    sl_directory_listing listing;
    SL_TRY(sl_list_directory(directory, &listing, err));
    sl_status status = SL_OK;
    size_t image_count = 0;
    for (size_t i = 0; i < listing.count && status == SL_OK; i++) {
        sl_path path;
        if (listing.entries[i].kind != SL_FILE || !has_image_extension(listing.entries[i].name))
            continue;
        image_count++;
        status = sl_path_join(&path, directory, listing.entries[i].name, err);
        if (status == SL_OK)
            status = predict_file(s, path.text, err);
    }
    sl_directory_listing_free(&listing);
    return image_count ? status
                       : sl_fail(err, SL_NOT_FOUND,
                                 "%s: holds no images; name the directory that they are in", directory);
}

static sl_status predict_all(predict_session *s, int count, char **paths, sl_error *err)
{
    SL_TRY(open_deployed_net(&s->deployed, &s->shared, err));
    SL_TRY(sl_predictor_open(&s->deployed.options, &s->predictor, err));
    if (s->deployed.labels) {
        SL_TRY(read_deployed_labels(&s->deployed, sl_predictor_is_detector(s->predictor), err));
        sl_predictor_set_class_names(s->predictor, s->deployed.classes.names, s->deployed.classes.count);
    }
    if (s->output_directory)
        SL_TRY(sl_make_directories(s->output_directory, err));
    for (int i = 0; i < count; i++)
        SL_TRY((sl_file_get_kind(paths[i]) == SL_DIRECTORY ? predict_directory : predict_file)(s, paths[i],
                                                                                               err));
    return s->shared.json ? sl_json_print(json_incref(s->results), err) : SL_OK;
}

sl_status run_predict(int argc, char **argv, sl_error *err)
{
    predict_session s = {.top_k = 5, .threshold = 0.5};
    const sl_option command_options[] = {
        DEPLOYED_NET_OPTIONS(s.deployed),
        {"out", "DIR", "draw the results there, as NAME.predicted.png", .text = &s.output_directory},
        {"threshold", "X", "the minimum score of a box (default: 0.5)", .number = &s.threshold},
        {"top", "N", "how many classes to show (default: 5)", .integer = &s.top_k, .min = 1},
        {0},
    };
    sl_syntax syntax = {
        .usage = "train predict --model FILE --weights FILE IMAGE|DIRECTORY... [options]",
        .description =
            "Prints each image's top classes, or its boxes in pixels. Our snapshots carry their\n"
            "preprocessing and class names; for other weights they come from the net or the options.",
        .examples =
            "  train predict --model net.prototxt --weights run/net_iter_5000.caffemodel images --out drawn\n"
            "  train predict --model deploy.prototxt --weights ssd.caffemodel --mean 104,117,123 cat.jpg\n",
        .options = command_options,
        .min_operands = 1,
        .max_operands = INT32_MAX,
    };
    SL_TRY(parse_options(syntax, &s.shared, &argc, argv, err));
    s.results = json_array();
    s.written_paths = json_object();
    sl_status status = s.results && s.written_paths ? predict_all(&s, argc, argv, err) : sl_fail_memory(err);
    json_decref(s.results);
    json_decref(s.written_paths);
    sl_predictor_close(s.predictor);
    sl_image_decoder_free(&s.decoder);
    sl_image_free(&s.image);
    sl_buffer_free(&s.file);
    close_deployed_net(&s.deployed);
    return status;
}
