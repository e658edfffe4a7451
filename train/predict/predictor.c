#include "train/predict/predictor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "train/evaluation/detection_evaluator.h"

struct sl_predictor {
    sl_deployment deployment;
    sl_transform_scratch scratch;
    sl_buffer planes;
    float *input, *values;
    sl_prediction *predictions;
};

static sl_status init_predictor(sl_predictor *p, const sl_predictor_options *options, sl_error *err)
{
    sl_deployment *d = &p->deployment;
    SL_TRY(sl_deployment_open(d, options, 1, err));
    const sl_net_info *info = sl_net_get_info(d->net);
    if (!d->has_image_input || !info->output_count)
        return sl_fail(err, SL_INVALID, "%s: to predict, a net needs one input, of images, and an output",
                       sl_document_get_path(options->source.document));
    size_t values = sl_shape_count_elements(&info->outputs[d->output].shape);
    p->input = sl_arena_alloc(&d->arena, sl_shape_count_elements(&info->inputs->shape), sizeof *p->input);
    p->values = sl_arena_alloc(&d->arena, values, sizeof *p->values);
    p->predictions = sl_arena_alloc(&d->arena, values, sizeof *p->predictions);
    return p->input && p->values && p->predictions ? SL_OK : sl_fail_memory(err);
}

sl_status sl_predictor_open(const sl_predictor_options *options, sl_predictor **predictor, sl_error *err)
{
    sl_predictor *created = calloc(1, sizeof *created);
    if (!created)
        return sl_fail_memory(err);
    sl_status status = init_predictor(created, options, err);
    if (status == SL_OK)
        *predictor = created;
    else
        sl_predictor_close(created);
    return status;
}

void sl_predictor_close(sl_predictor *predictor)
{
    if (!predictor)
        return;
    sl_deployment_close(&predictor->deployment);
    sl_transform_scratch_free(&predictor->scratch);
    sl_buffer_free(&predictor->planes);
    free(predictor);
}

bool sl_predictor_is_detector(const sl_predictor *predictor)
{
    return sl_deployment_is_detector(&predictor->deployment);
}

void sl_predictor_set_class_names(sl_predictor *predictor, const char *const *names, size_t count)
{
    predictor->deployment.class_names = names;
    predictor->deployment.class_count = count;
}

sl_short_text sl_prediction_get_name(const sl_prediction *prediction)
{
    sl_short_text name;
    if (prediction->name)
        snprintf(name.text, sizeof name.text, "%s", prediction->name);
    else
        snprintf(name.text, sizeof name.text, "%d", prediction->label);
    return name;
}

static sl_status set_input_image(sl_predictor *p, const sl_image *image, sl_frame *frame, sl_error *err)
{
    size_t plane = (size_t)image->height * image->width;
    SL_TRY(sl_buffer_resize(&p->planes, sl_image_get_size(image), err));
    uint8_t *planes = p->planes.data;
    sl_image_to_planes(image, planes);
    for (size_t i = 0; p->deployment.options.rgb && image->channels == 3 && i < plane; i++) {
        uint8_t blue = planes[i];
        planes[i] = planes[2 * plane + i];
        planes[2 * plane + i] = blue;
    }
    sl_datum datum = {image->channels, image->height, image->width, .data = sl_buffer_get_bytes(&p->planes)};
    sl_transform_item item = {.datum = &datum};
    SL_TRY(sl_transform_apply(&p->deployment.transform, &item, &p->scratch, p->input, err));
    sl_net_set_input(p->deployment.net, 0, p->input);
    *frame = item.frame;
    return SL_OK;
}

static int compare_by_score(const void *left, const void *right)
{
    const sl_prediction *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return (a->label > b->label) - (a->label < b->label);
}

sl_status sl_predictor_run(sl_predictor *predictor, const sl_image *image, const sl_prediction **predictions,
                           size_t *count, sl_error *err)
{
    const sl_deployment *d = &predictor->deployment;
    sl_frame frame;
    float loss;
    SL_TRY(set_input_image(predictor, image, &frame, err));
    SL_TRY(sl_net_forward(d->net, 0, &loss, err));
    SL_TRY(sl_net_read_output(d->net, d->output, predictor->values, err));
    size_t values = sl_shape_count_elements(&sl_net_get_info(d->net)->outputs[d->output].shape),
           prediction_count = 0;
    frame.height = frame.width = 1; /* Yields normalized coordinates. */
    bool is_detector = sl_predictor_is_detector(predictor);
    for (size_t i = 0; i < values; i += is_detector ? SL_DETECTION_VALUES : 1) {
        const float *row = predictor->values + i;
        sl_prediction next = {(int)i, nullptr, *row, {0, 0, 1, 1}};
        if (is_detector)
            next = (sl_prediction){(int)row[SL_DETECTION_LABEL], nullptr, row[SL_DETECTION_SCORE],
                                   sl_detection_get_pixel_box(&frame, row)};
        if (!isfinite(next.score))
            return sl_fail(err, SL_DIVERGED,
                           "the net's scores are not finite; check the weights, --mean and --scale");
        next.name = (size_t)next.label < d->class_count ? d->class_names[next.label] : nullptr;
        if (next.label >= 0 &&
            sl_rect_compute_area(next.box) > 0) /* A box may lie entirely outside the image. */
            predictor->predictions[prediction_count++] = next;
    }
    qsort(predictor->predictions, prediction_count, sizeof *predictor->predictions, compare_by_score);
    *predictions = predictor->predictions;
    *count = prediction_count;
    return SL_OK;
}
