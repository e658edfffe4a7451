#include "train/report/predictions_json.h"

#include <stdlib.h>

#include "common/base/json_builders.h"
#include "common/image/draw.h"
#include "formats/caffe/thumbnail.h"

enum {
    CLASSIFICATION_THUMBNAIL_SIDE = 160,
    DETECTION_THUMBNAIL_SIDE = 384,
    MAX_CLASS_ROWS = 200,
    MAX_GROUND_TRUTH_BOXES = 100,
    MAX_NAME_LENGTH = 200
};

typedef struct json_builder {
    const sl_predictions *predictions;
    sl_store *store;
    const sl_store_summary *summary;
    sl_source_record record;
    sl_thumbnail thumbnail;
} json_builder;

static json_t *build_name_json(const json_builder *builder, int32_t label)
{
    if (label < 0 || (size_t)label >= builder->summary->class_count)
        return json_sprintf("%d", (int)label);
    const char *name = builder->summary->class_names[label];
    size_t length = 0;
    while (name[length] && length < MAX_NAME_LENGTH)
        length += sl_utf8_get_char_length(name + length);
    return sl_json_from_bytes((sl_bytes){(const uint8_t *)name, length});
}

/* Leaves the record in builder->record. Zeroes *shape if there is no thumbnail. */
static json_t *build_image_json(json_builder *builder, uint64_t record, int side, sl_image_shape *shape)
{
    sl_error ignored;
    const sl_datum *datum = &builder->record.view.datum;
    bool drawn = sl_source_read(builder->store, record, &builder->record, &ignored) == SL_OK &&
                 sl_datum_get_shape(datum, shape, &ignored) == SL_OK &&
                 sl_thumbnail_encode(&builder->thumbnail, datum, *shape, builder->summary->rgb, side,
                                     &ignored) == SL_OK;
    if (!drawn)
        *shape = (sl_image_shape){0};
    return json_pack("{sI so ss? si si}", "record", (json_int_t)record, "source",
                     sl_json_from_string(sl_source_get_key(builder->store, record).text), "thumbnail",
                     drawn ? (const char *)builder->thumbnail.url.data : nullptr, "width", (int)shape->width,
                     "height", (int)shape->height);
}

static json_t *build_predictions_json(json_builder *builder, const sl_class_prediction *samples, size_t count)
{
    json_t *list = json_array();
    for (const sl_class_prediction *prediction = samples; prediction < samples + count; prediction++) {
        if (!(prediction->confidence > 0))
            continue;
        sl_image_shape shape;
        json_t *image =
            sl_loader_get_packer(builder->predictions->loader)
                ? json_null()
                : build_image_json(builder, prediction->record, CLASSIFICATION_THUMBNAIL_SIDE, &shape);
        list = sl_json_append(list, json_pack("{so so so sb sf}", "image", image, "truth",
                                              build_name_json(builder, prediction->true_label), "guess",
                                              build_name_json(builder, prediction->predicted_label), "right",
                                              prediction->true_label == prediction->predicted_label,
                                              "confidence", prediction->confidence));
    }
    return list;
}

static json_t *build_matrix_json(const json_builder *builder)
{
    const sl_confusion_matrix *matrix = &builder->predictions->matrix;
    size_t classes = builder->predictions->classes;
    json_t *names = json_array(), *rows = json_array();
    for (size_t row = 0; row < matrix->size; row++) {
        json_t *counts = json_array();
        for (size_t column = 0; column < matrix->size + (matrix->size < classes); column++)
            counts = sl_json_append(counts, json_integer((json_int_t)matrix->counts[row][column]));
        rows = sl_json_append(rows, counts);
        names = sl_json_append(names, build_name_json(builder, matrix->labels[row]));
    }
    return json_pack("{so so sI sI sI}", "names", names, "rows", rows, "classes", (json_int_t)classes,
                     "total", (json_int_t)matrix->total, "right", (json_int_t)matrix->correct);
}

static json_t *build_classifier_json(json_builder *builder)
{
    const sl_prediction_samples *samples = &builder->predictions->samples;
    json_t *streams = json_array();
    for (size_t i = 0; i < SL_SAMPLE_STREAMS; i++)
        streams =
            sl_json_append(streams, build_predictions_json(builder, samples->tokens[i], SL_SAMPLE_TOKENS));
    return json_pack("{so so so so sb}", "matrix", build_matrix_json(builder), "samples",
                     build_predictions_json(builder, samples->images, SL_SAMPLE_IMAGES), "mistakes",
                     build_predictions_json(builder, samples->misclassified, SL_SAMPLE_MISCLASSIFIED),
                     "streams", streams, "characters", builder->summary->sequences == SL_TOKEN_CHARACTERS);
}

/* `scale` holds the divisors that normalize the corners. */
static json_t *build_box_json(const json_builder *builder, int32_t label, sl_rect box, sl_image_shape scale,
                              float score)
{
    double width = scale.width, height = scale.height;
    return json_pack("{so si so s[oooo]}", "name", build_name_json(builder, label), "colour",
                     (int)sl_get_label_color(label), "score", sl_json_create_number(score), "corners",
                     sl_json_create_number(box.x1 / width), sl_json_create_number(box.y1 / height),
                     sl_json_create_number(box.x2 / width), sl_json_create_number(box.y2 / height));
}

static json_t *build_detection_sample_json(json_builder *builder, size_t sample)
{
    sl_image_shape shape;
    json_t *image = build_image_json(builder, sl_predictions_get_sample_record(builder->predictions, sample),
                                     DETECTION_THUMBNAIL_SIDE, &shape);
    json_t *detections = json_array(), *ground_truth = json_array();
    const sl_top_detections *boxes = &builder->predictions->detections[sample];
    for (const sl_detection *box = boxes->items; shape.width && box < boxes->items + boxes->count; box++)
        detections =
            sl_json_append(detections, build_box_json(builder, box->label, box->box, shape, box->score));
    size_t object_count = shape.width ? builder->record.view.box_count : 0;
    for (size_t i = 0; i < SL_MIN(object_count, MAX_GROUND_TRUTH_BOXES); i++) {
        const sl_record_box *box = &builder->record.view.boxes[i];
        ground_truth = sl_json_append(ground_truth, build_box_json(builder, box->label, sl_rect_from_box(box),
                                                                   (sl_image_shape){1, 1, 1}, 1));
    }
    return json_pack("{so so so sI}", "image", image, "found", detections, "truth", ground_truth, "objects",
                     (json_int_t)object_count);
}

static int compare_ap_descending(const void *left, const void *right)
{
    const sl_class_ap *a = left, *b = right;
    return a->ap != b->ap ? (a->ap > b->ap ? -1 : 1) : a->label - b->label;
}

/* The classes with ground truth, by descending AP. With more than MAX_CLASS_ROWS classes, only the best and
 * the worst. */
static json_t *build_precisions_json(const json_builder *builder)
{
    size_t count = builder->predictions->precision.class_count;
    sl_class_ap *classes = malloc(count * sizeof *classes);
    if (!classes)
        return nullptr;
    const sl_class_ap *all = builder->predictions->precision.classes, *end = all + count;
    for (count = 0; all < end; all++)
        if (all->ground_truth_count)
            classes[count++] = *all;
    qsort(classes, count, sizeof *classes, compare_ap_descending);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        if (SL_MIN(i, count - 1 - i) < MAX_CLASS_ROWS / 2)
            list = sl_json_append(list, json_pack("{so si so sI}", "name",
                                                  build_name_json(builder, classes[i].label), "colour",
                                                  (int)sl_get_label_color(classes[i].label), "ap",
                                                  sl_json_create_number(classes[i].ap), "objects",
                                                  (json_int_t)classes[i].ground_truth_count));
    free(classes);
    return list;
}

static json_t *build_detector_json(json_builder *builder)
{
    const sl_ap_result *precision = &builder->predictions->precision;
    size_t class_count = 0;
    for (size_t i = 0; i < precision->class_count; i++)
        class_count += precision->classes[i].ground_truth_count > 0;
    json_t *samples = json_array();
    for (size_t i = 0; i < sl_predictions_count_samples(builder->predictions); i++)
        samples = sl_json_append(samples, build_detection_sample_json(builder, i));
    return json_pack("{ss so sI so sf}", "protocol", sl_ap_get_protocol_name(precision->protocol),
                     "precisions", build_precisions_json(builder), "classes", (json_int_t)class_count,
                     "scenes", samples, "min_score", SL_MIN_DISPLAY_SCORE);
}

json_t *sl_predictions_to_json(const sl_predictions *predictions)
{
    if (predictions->iteration < 0 || !predictions->loader)
        return json_null();
    sl_store *store = sl_loader_store(predictions->loader);
    json_builder builder = {
        .predictions = predictions, .store = store, .summary = sl_store_get_summary(store)};
    json_t *root =
        json_pack("{si so so so}", "iteration", predictions->iteration, "source",
                  sl_json_from_string(sl_loader_get_info(predictions->loader)->source), "classifier",
                  predictions->scores ? build_classifier_json(&builder) : json_null(), "detector",
                  predictions->precision.class_count ? build_detector_json(&builder) : json_null());
    sl_source_record_free(&builder.record);
    sl_thumbnail_free(&builder.thumbnail);
    return root;
}
