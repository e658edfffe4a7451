/* Softmax, its loss, and accuracy. A position is one (outer, inner) pair: it has a label and a score for
 * each class. */
#include <float.h>
#include <math.h>

#include "train/backend/ref/kernels.h"
#include "train/ir/scalar_math.h"

static size_t count_positions(const sl_class_scores *classes)
{
    return classes->outer * classes->inner;
}

static size_t get_score_offset(const sl_class_scores *classes, size_t position, size_t class)
{
    return (position / classes->inner * classes->channels + class) * classes->inner +
           position % classes->inner;
}

typedef struct softmax_stats {
    double max, sum;
    bool finite;
} softmax_stats;

static softmax_stats compute_softmax_stats(const sl_class_scores *classes, const float *scores,
                                           size_t position)
{
    softmax_stats s = {.max = -INFINITY, .finite = true};
    for (size_t c = 0; c < classes->channels; c++) {
        s.max = fmax(s.max, scores[get_score_offset(classes, position, c)]);
        s.finite &= isfinite(scores[get_score_offset(classes, position, c)]) != 0;
    }
    for (size_t c = 0; c < classes->channels; c++)
        s.sum += exp(scores[get_score_offset(classes, position, c)] - s.max);
    return s;
}

static double compute_probability(const softmax_stats *s, float score)
{
    return exp(score - s->max) / s->sum;
}

void sl_ref_softmax(const sl_call *call)
{
    const sl_class_scores *classes = &call->op->classes;
    for (size_t p = 0; p < count_positions(classes); p++) {
        softmax_stats s = compute_softmax_stats(classes, call->in[0], p);
        for (size_t c = 0; c < classes->channels; c++)
            call->out[0][get_score_offset(classes, p, c)] =
                (float)compute_probability(&s, call->in[0][get_score_offset(classes, p, c)]);
    }
}

void sl_ref_softmax_backward(const sl_call *call)
{
    const sl_class_scores *classes = &call->op->classes;
    const float *dy = call->in[0], *y = call->in[1];
    for (size_t p = 0; p < count_positions(classes); p++) {
        double dot = 0;
        for (size_t c = 0; c < classes->channels; c++)
            dot += (double)dy[get_score_offset(classes, p, c)] * y[get_score_offset(classes, p, c)];
        for (size_t c = 0; c < classes->channels; c++) {
            size_t offset = get_score_offset(classes, p, c);
            call->out[0][offset] = (float)(y[offset] * (dy[offset] - dot));
        }
    }
}

static double count_valid_labels(const sl_class_scores *classes, const float *labels)
{
    double count = 0;
    for (size_t p = 0; p < count_positions(classes); p++)
        count += sl_label_get_class(classes, labels[p]) != SL_LABEL_IGNORED;
    return fmax(count, 1);
}

static double compute_loss_divisor(const sl_class_scores *classes, const float *labels)
{
    return classes->divisor != 0 ? classes->divisor : count_valid_labels(classes, labels);
}

void sl_ref_softmax_loss(const sl_call *call)
{
    const sl_class_scores *classes = &call->op->classes;
    const float *scores = call->in[0], *labels = call->in[1];
    double loss = 0;
    for (size_t p = 0; p < count_positions(classes); p++) {
        int64_t label = sl_label_get_class(classes, labels[p]);
        if (label == SL_LABEL_IGNORED)
            continue;
        softmax_stats s = compute_softmax_stats(classes, scores, p);
        if (label == SL_LABEL_OUT_OF_RANGE || !s.finite)
            loss = NAN;
        else
            loss -= log(fmax(compute_probability(&s, scores[get_score_offset(classes, p, label)]), FLT_MIN));
    }
    call->out[0][0] = (float)(loss / compute_loss_divisor(classes, labels));
}

void sl_ref_softmax_loss_backward(const sl_call *call)
{
    const sl_class_scores *classes = &call->op->classes;
    const float *scores = call->in[1], *labels = call->in[2];
    double scale = call->in[0][0] / compute_loss_divisor(classes, labels);
    for (size_t p = 0; p < count_positions(classes); p++) {
        int64_t label = sl_label_get_class(classes, labels[p]);
        softmax_stats s = compute_softmax_stats(classes, scores, p);
        for (size_t c = 0; c < classes->channels; c++) {
            size_t offset = get_score_offset(classes, p, c);
            double gradient = compute_probability(&s, scores[offset]) - (label == (int64_t)c);
            call->out[0][offset] = label == SL_LABEL_IGNORED ? 0 : (float)(scale * gradient);
        }
    }
}

static bool is_in_top_k(const sl_class_scores *classes, const float *scores, size_t position, size_t label)
{
    float label_score = scores[get_score_offset(classes, position, label)];
    int64_t higher_count = 0;
    for (size_t c = 0; c < classes->channels; c++) {
        float other = scores[get_score_offset(classes, position, c)];
        higher_count += other > label_score || (other == label_score && c > label);
    }
    return !isnan(label_score) && higher_count < classes->top_k;
}

/* Over the positions whose label is in [first, end); 0 if there are none. */
static float compute_accuracy(const sl_call *call, int64_t first, int64_t end)
{
    const sl_class_scores *classes = &call->op->classes;
    double hits = 0, count = 0;
    for (size_t p = 0; p < count_positions(classes); p++) {
        int64_t label = sl_label_get_class(classes, call->in[1][p]);
        if (label == SL_LABEL_IGNORED || label < first || label >= end)
            continue;
        count++;
        hits += label != SL_LABEL_OUT_OF_RANGE && is_in_top_k(classes, call->in[0], p, label);
    }
    return (float)(hits / fmax(count, 1));
}

/* A label out of range counts as a miss. */
void sl_ref_accuracy(const sl_call *call)
{
    int64_t channels = (int64_t)call->op->classes.channels;
    if (call->out[0])
        call->out[0][0] = compute_accuracy(call, SL_LABEL_OUT_OF_RANGE, channels);
    for (int64_t c = 0; call->out[1] && c < channels; c++)
        call->out[1][c] = compute_accuracy(call, c, c + 1);
}
