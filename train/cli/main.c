#include <string.h>

#include "common/base/command.h"
#include "train/cli/caffe_flags.h"
#include "train/cli/commands.h"
#include "train/cli/log_file.h"

static sl_status run_default(int argc, char **argv, sl_error *err);

static const sl_command commands[] = {
    {"train", "train a net as a solver file describes (the default)", run_default},
    {"test", "score trained weights on a store", run_test},
    {"predict", "classify images, or detect the objects in them", run_predict},
    {"export", "write a trained net as ONNX or as a deploy prototxt", run_export},
    {"extract", "save the values of a net's blobs for each record", run_extract},
    {"score", "compute the mAP of a file of detections", run_score},
    {"preview", "draw a grid of augmented training samples", run_preview},
    {"time", "measure a training step, layer by layer", run_time},
    {"summary", "list each layer's shapes, parameters, FLOPs and memory", run_summary},
    {"device_query", "list this machine's CPU backends and GPUs", run_device_query},
    {0},
};

/* Caffe's flags may come before the command's name. */
static sl_status run_default(int argc, char **argv, sl_error *err)
{
    int index = skip_caffe_flags(argc, argv);
    for (const sl_command *command = commands; index > 0 && index < argc && command->name; command++) {
        if (strcmp(argv[index], command->name) != 0)
            continue;
        memmove(argv + index, argv + index + 1, (size_t)(argc - index - 1) * sizeof *argv);
        return (command->run == run_default ? run_train : command->run)(argc - 1, argv, err);
    }
    return run_train(argc, argv, err);
}

int main(int argc, char **argv)
{
    sl_command_set set = {
        .program = "train",
        .description = "Trains, tests and times Caffe models, on Shardline stores or plain Caffe databases.",
        .examples =
            "  train --solver solver.prototxt --train-data mnist/train --test-data mnist/test --out run\n"
            "  train test --model net.prototxt --weights run/net_iter_10000.caffemodel\n"
            "  train time --model net.prototxt\n",
        .commands = commands,
        .default_command = "train",
    };
    int status = sl_command_main(&set, argc, argv);
    log_files_close();
    caffe_flags_free();
    return status;
}
