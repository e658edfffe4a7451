#include "train/export/export.h"

#include <stdio.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/json_builders.h"
#include "common/base/path.h"
#include "train/cli/commands.h"
#include "train/cli/deployment_options.h"

typedef struct export_session {
    shared_options shared;
    deployed_net deployed;
    const char *output_path;
    sl_onnx_options onnx;
    sl_deployment deployment;
} export_session;

static bool is_same_file(const char *a, const char *b)
{
    sl_path first, second;
    sl_error ignored;
    return b && sl_file_get_kind(a) == SL_FILE &&
           sl_get_absolute_path(a, first.text, sizeof first.text, &ignored) == SL_OK &&
           sl_get_absolute_path(b, second.text, sizeof second.text, &ignored) == SL_OK &&
           strcmp(first.text, second.text) == 0;
}

static sl_status validate_output_path(const export_session *s, bool to_onnx, sl_error *err)
{
    if (!to_onnx && !sl_ends_with_ignore_case(s->output_path, ".prototxt"))
        return sl_fail(err, SL_USAGE, "--out %s: its extension selects the format; use .onnx or .prototxt",
                       s->output_path);
    if (!to_onnx && s->onnx.include_preprocessing)
        return sl_fail(err, SL_USAGE, "--pixels is for ONNX; remove it, or export to a .onnx file");
    const char *sources[] = {s->deployed.net.path, s->deployed.options.weights, s->deployed.labels};
    for (size_t i = 0; i < SL_COUNT(sources); i++)
        if (is_same_file(s->output_path, sources[i]))
            return sl_fail(err, SL_USAGE,
                           "--out %s would replace a file that is being exported; choose another name",
                           s->output_path);
    return SL_OK;
}

static sl_status export_net(export_session *s, sl_error *err)
{
    bool to_onnx = sl_ends_with_ignore_case(s->output_path, ".onnx");
    sl_deployment *deployment = &s->deployment;
    SL_TRY(validate_output_path(s, to_onnx, err));
    SL_TRY(open_deployed_net(&s->deployed, &s->shared, err));
    SL_TRY(sl_deployment_open(deployment, &s->deployed.options, (int)s->shared.batch_size, err));
    if (s->deployed.labels) {
        SL_TRY(read_deployed_labels(&s->deployed, sl_deployment_is_detector(deployment), err));
        deployment->class_names = s->deployed.classes.names;
        deployment->class_count = s->deployed.classes.count;
    }
    sl_path directory;
    SL_TRY(sl_path_get_parent(&directory, s->output_path, err));
    SL_TRY(sl_make_directories(directory.text, err));
    s->onnx.fixed_batch = s->shared.batch_size != 0;
    return to_onnx ? sl_export_onnx(deployment, s->onnx, s->output_path, err)
                   : sl_export_prototxt(deployment, s->output_path, err);
}

static sl_status print_result(const export_session *s, sl_error *err)
{
    uint64_t bytes = sl_file_get_stamp(s->output_path).size;
    if (s->shared.json)
        return sl_json_print(
            json_pack("{so sI}", "path", sl_json_from_string(s->output_path), "bytes", (json_int_t)bytes),
            err);
    printf("Wrote %s (%s)\n", s->output_path, sl_format_size(bytes).text);
    return SL_OK;
}

sl_status run_export(int argc, char **argv, sl_error *err)
{
    export_session s = {0};
    const sl_option command_options[] = {
        DEPLOYED_NET_OPTIONS(s.deployed),
        {"out", "FILE", "the .onnx or .prototxt file to write", .text = &s.output_path, .required = true},
        {"pixels", nullptr, "make the ONNX model itself subtract the mean and scale",
         .flag = &s.onnx.include_preprocessing},
        {0},
    };
    sl_syntax syntax = {
        .usage = "train export --model FILE --weights FILE --out FILE.onnx|FILE.prototxt [options]",
        .description =
            "Writes a trained net as ONNX, or as a deploy prototxt for the same weights, with its\n"
            "preprocessing and class names. It reads no data. --batch-size fixes ONNX's variable batch.",
        .examples =
            "  train export --model net.prototxt --weights run/net_iter_5000.caffemodel --out net.onnx\n"
            "  train export --model lenet.prototxt --weights lenet.caffemodel --shape 1,28,28 --out "
            "deploy.prototxt\n",
        .options = command_options,
    };
    SL_TRY(parse_options(syntax, &s.shared, &argc, argv, err));
    sl_status status = export_net(&s, err);
    sl_deployment_close(&s.deployment);
    close_deployed_net(&s.deployed);
    return status == SL_OK ? print_result(&s, err) : status;
}
