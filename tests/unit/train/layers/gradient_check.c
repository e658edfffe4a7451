#include "tests/unit/train/layers/gradient_check.h"

#include <math.h>

#include "common/base/random.h"

enum { MAX_VALUES_PER_BLOB = 32 };

typedef struct variable {
    bool is_input;
    size_t index;
    test_values point, gradient;
} variable;

static double evaluate_loss(const test_net *net, const variable *v, size_t i, float value)
{
    v->point.values[i] = value;
    if (v->is_input)
        test_net_set_input(net, v->index, v->point.values);
    else
        CHECK_OK(sl_net_write_parameter(net->net, v->index, net->info->weights, v->point.values, &err));
    return test_net_forward(net);
}

typedef struct one_sided_differences {
    double left, right, rounding_error;
} one_sided_differences;

static one_sided_differences compute_differences(const test_net *net, const variable *v, size_t i, float step)
{
    float x = v->point.values[i];
    double lower_loss = evaluate_loss(net, v, i, x - step), upper_loss = evaluate_loss(net, v, i, x + step);
    double center_loss = evaluate_loss(net, v, i, x);
    return (one_sided_differences){(center_loss - lower_loss) / step, (upper_loss - center_loss) / step,
                                   .rounding_error = 5e-7 * (2 + fabs(center_loss)) / step};
}

static void check_value(const test_net *net, const variable *v, size_t i, gradient_report *report)
{
    double gradient = v->gradient.values[i], tolerance = 2e-3 * fabs(gradient);
    one_sided_differences coarse = compute_differences(net, v, i, 1e-2f);
    report->checked_count++;
    if (fabs((coarse.left + coarse.right) / 2 - gradient) <= tolerance + coarse.rounding_error)
        return;
    one_sided_differences fine = compute_differences(net, v, i, 1e-3f);
    tolerance += fine.rounding_error;
    if (gradient >= fmin(fine.left, fine.right) - tolerance &&
        gradient <= fmax(fine.left, fine.right) + tolerance)
        report->kink_count++;
    else if (report->mismatch_count++ == 0)
        report->first_mismatch = test_format_string(
            "value %zu of %s %zu has gradient %g but one-sided differences %g and %g", i,
            v->is_input ? "input" : "parameter", v->index, gradient, fine.left, fine.right);
}

gradient_report check_net_gradients(const test_net *net)
{
    const sl_net_info *info = net->info;
    const Caffe__NetParameter *definition = sl_document_get_root(net->document);
    test_net_fill(net);
    test_net_forward(net);
    CHECK_OK(sl_net_backward(net->net, &err));

    variable *variables = test_alloc(info->input_count + info->parameter_count, sizeof *variables);
    variable *end = variables;
    for (size_t i = 0; i < info->input_count; i++)
        if (definition->force_backward && !test_get_input_bound(&info->inputs[i]))
            *end++ =
                (variable){true, i, test_net_generate_input(net, i), test_net_read_input_gradient(net, i)};
    for (size_t i = 0; i < info->parameter_count; i++)
        if (info->parameters[i].lr_mult != 0)
            *end++ = (variable){false, i, test_net_read_weights(net, i), test_net_read_gradient(net, i)};

    gradient_report report = {0};
    for (const variable *v = variables; v < end; v++)
        for (size_t i = 0; i < SL_MIN(v->point.count, MAX_VALUES_PER_BLOB); i++)
            check_value(net, v, sl_random_permute_index(v->index, i, v->point.count), &report);
    return report;
}
