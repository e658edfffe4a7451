#include "train/solver/settings.h"

#include <math.h>
#include <string.h>

#include "common/base/log.h"
#include "common/base/string_utils.h"
#include "formats/caffe/message/reflection.h"
#include "train/evaluation/average_precision.h"
#include "train/solver/lr_schedule.h"

static bool is_set(const Caffe__SolverParameter *solver, const char *name)
{
    return sl_field_is_set(solver, sl_field_find_by_name(solver, name));
}

static void warn_field(const sl_document *document, const char *field, const char *message)
{
    sl_log("%s: %s %s", sl_document_get_location(document, sl_document_get_root(document), field).text, field,
           message);
}

/* In the order of sl_update_method. */
static const char *const methods[] = {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "AdamW"};

static size_t find_method(const Caffe__SolverParameter *solver)
{
    size_t method = 0;
    while (method < SL_COUNT(methods) && !sl_equals_ignore_case(solver->type, methods[method]))
        method++;
    return method;
}

sl_optimizer_config sl_settings_get_optimizer_config(const Caffe__SolverParameter *solver)
{
    sl_update_method method = (sl_update_method)find_method(solver);
    return (sl_optimizer_config){.momentum = solver->momentum,
                                 .weight_decay = solver->weight_decay,
                                 .l1 = strcmp(solver->regularization_type, "L1") == 0,
                                 .clip_norm = solver->clip_gradients,
                                 .method = method,
                                 .square_decay = method == SL_RMSPROP ? solver->rms_decay : solver->momentum2,
                                 .delta = solver->delta,
                                 .iter_size = solver->iter_size};
}

static sl_status check_method(const sl_document *document, sl_error *err)
{
    const Caffe__SolverParameter *solver = sl_document_get_root(document);
    if (find_method(solver) == SL_COUNT(methods))
        return sl_fail_setting(
            err, SL_INVALID, document, "type",
            "unknown solver type '%s'; use SGD, Nesterov, AdaGrad, RMSProp, AdaDelta, Adam or AdamW",
            solver->type);
    sl_optimizer_config config = sl_settings_get_optimizer_config(solver);
    if (config.method > SL_NESTEROV &&
        !(config.momentum < 1 && config.square_decay >= 0 && config.square_decay < 1 && config.delta > 0))
        return sl_fail_setting(
            err, SL_INVALID, document, "type",
            "%s needs momentum, momentum2 and rms_decay from 0 to below 1, and a positive delta",
            solver->type);
    sl_ap_protocol protocol;
    if (!sl_ap_parse_protocol(solver->ap_version, &protocol))
        return sl_fail_setting(err, SL_INVALID, document, "ap_version",
                               "unknown ap_version '%s'; use 11point, MaxIntegral, Integral or COCO",
                               solver->ap_version);
    if (strcmp(solver->regularization_type, "L1") != 0 && strcmp(solver->regularization_type, "L2") != 0)
        return sl_fail_setting(err, SL_INVALID, document, "regularization_type",
                               "regularization_type must be \"L1\" or \"L2\", not \"%s\"",
                               solver->regularization_type);
    if (strcmp(solver->eval_type, "classification") != 0 && strcmp(solver->eval_type, "detection") != 0)
        return sl_fail_setting(err, SL_INVALID, document, "eval_type",
                               "eval_type must be \"classification\" or \"detection\", not \"%s\"",
                               solver->eval_type);
    if (solver->snapshot_diff)
        return sl_fail_setting(err, SL_UNSUPPORTED, document, "snapshot_diff",
                               "snapshots cannot hold gradients; remove snapshot_diff");
    return SL_OK;
}

static sl_status check_numbers(const sl_document *document, sl_error *err)
{
    const Caffe__SolverParameter *solver = sl_document_get_root(document);
    const struct {
        const char *field;
        double value, min;
        bool required;
    } numbers[] = {
        {"base_lr", solver->base_lr, 0, true},
        {"max_iter", solver->max_iter, 0, true},
        {"momentum", solver->momentum, 0, false},
        {"weight_decay", solver->weight_decay, 0, false},
        {"gamma", solver->gamma, -INFINITY, false},
        {"power", solver->power, -INFINITY, false},
        {"clip_gradients", solver->clip_gradients, -INFINITY, false},
        {"iter_size", solver->iter_size, 1, false},
        {"average_loss", solver->average_loss, 1, false},
        {"warmup_iter", solver->warmup_iter, 0, false},
        {"display", solver->display, 0, false},
        {"snapshot", solver->snapshot, 0, false},
        {"test_interval", solver->test_interval, 0, false},
    };
    for (size_t i = 0; i < SL_COUNT(numbers); i++) {
        const char *field = numbers[i].field;
        if (numbers[i].required && !is_set(solver, field))
            return sl_fail_setting(err, SL_INVALID, document, field, "%s is missing; add it", field);
        if (!isfinite(numbers[i].value))
            return sl_fail_setting(err, SL_INVALID, document, field, "%s must be a finite number", field);
        if (numbers[i].value < numbers[i].min)
            return sl_fail_setting(err, SL_INVALID, document, field, "%s must be at least %g, not %g", field,
                                   numbers[i].min, numbers[i].value);
    }
    return SL_OK;
}

static sl_status fail_unknown_policy(const sl_document *document, const char *name, sl_error *err)
{
    if (!name)
        return sl_fail_setting(err, SL_INVALID, document, nullptr,
                               "lr_policy is missing; add one, such as lr_policy: \"fixed\"");
    sl_suggester speller = {.input = name};
    for (const sl_lr_policy *policy = sl_lr_policies; policy->name; policy++)
        sl_suggester_add_candidate(&speller, policy->name);
    return sl_fail_setting(err, SL_INVALID, document, "lr_policy", "unknown lr_policy '%s'%s", name,
                           speller.best_match ? sl_suggester_format_hint(&speller).text
                                              : "; docs/train.md lists them");
}

static bool uses_field(const sl_lr_policy *policy, const char *field)
{
    for (const char *const *used = policy->fields; *used; used++)
        if (strcmp(*used, field) == 0)
            return true;
    return false;
}

static sl_status check_policy(const sl_document *document, sl_error *err)
{
    const Caffe__SolverParameter *solver = sl_document_get_root(document);
    const sl_lr_policy *policy = solver->lr_policy ? sl_lr_policy_find(solver->lr_policy) : nullptr;
    if (!policy)
        return fail_unknown_policy(document, solver->lr_policy, err);

    static const char *const fields[] = {"gamma", "power", "stepsize", "stepvalue", "plateau_winsize"};
    for (size_t i = 0; i < SL_COUNT(fields); i++) {
        if (uses_field(policy, fields[i]) && !is_set(solver, fields[i]))
            return sl_fail_setting(err, SL_INVALID, document, "lr_policy",
                                   "lr_policy \"%s\" needs %s; add it", policy->name, fields[i]);
        if (!uses_field(policy, fields[i]) && is_set(solver, fields[i]))
            warn_field(document, fields[i], "has no effect with this lr_policy");
    }
    if (uses_field(policy, "stepsize") && solver->stepsize < 1)
        return sl_fail_setting(err, SL_INVALID, document, "stepsize", "stepsize must be at least 1, not %d",
                               solver->stepsize);
    return SL_OK;
}

#define IGNORED_BY_SOLVER_TYPE "has no effect with this type of solver"

static void warn_ignored_fields(const sl_document *document)
{
    const Caffe__SolverParameter *solver = sl_document_get_root(document);
    sl_update_method method = (sl_update_method)find_method(solver);
    const struct {
        const char *field;
        bool applies;
        const char *message;
    } warnings[] = {
        {"snapshot_format", solver->snapshot_format == CAFFE__SOLVER_PARAMETER__SNAPSHOT_FORMAT__HDF5,
         "is HDF5, which is not supported; writing .caffemodel and .solverstate files instead"},
        {"layer_wise_reduce", solver->has_layer_wise_reduce,
         "has no effect; ranks always exchange gradients during the backward pass"},
        {"debug_info", solver->debug_info, "has no effect; a loss that is not finite is always traced"},
        {"delta", solver->has_delta && method <= SL_NESTEROV, IGNORED_BY_SOLVER_TYPE},
        {"momentum", solver->momentum != 0 && (method == SL_ADAGRAD || method == SL_RMSPROP),
         IGNORED_BY_SOLVER_TYPE},
        {"rms_decay", solver->has_rms_decay && method != SL_RMSPROP, IGNORED_BY_SOLVER_TYPE},
        {"momentum2", solver->has_momentum2 && method < SL_ADAM, IGNORED_BY_SOLVER_TYPE},
    };
    for (size_t i = 0; i < SL_COUNT(warnings); i++)
        if (warnings[i].applies)
            warn_field(document, warnings[i].field, warnings[i].message);
}

void sl_settings_warn_ignored_ap_fields(const sl_document *document, bool has_detector)
{
    const Caffe__SolverParameter *solver = sl_document_get_root(document);
    if (is_set(solver, "eval_type") && has_detector != (strcmp(solver->eval_type, "detection") == 0))
        warn_field(document, "eval_type",
                   "has no effect; a test net gets a mAP exactly if it makes detections");
    static const char *const fields[] = {"ap_version", "show_per_class_result"};
    for (size_t i = 0; i < SL_COUNT(fields) && !has_detector; i++)
        if (is_set(solver, fields[i]))
            warn_field(document, fields[i], "has no effect without a test net that makes detections");
}

sl_status sl_settings_check(const sl_document *document, sl_error *err)
{
    SL_TRY(check_method(document, err));
    SL_TRY(check_numbers(document, err));
    SL_TRY(check_policy(document, err));
    warn_ignored_fields(document);
    return SL_OK;
}
