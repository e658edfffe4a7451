/* The net given on the command line, with its stages, level and image size. */
#ifndef SL_CLI_NET_OPTIONS_H
#define SL_CLI_NET_OPTIONS_H

#include "common/base/arena.h"
#include "train/cli/options.h"

/* Parses the value of --shape. */
sl_status parse_shape(const char *text, sl_batch_shape *shape, sl_error *err);

/* The net of --model, and the device to run it on. Zero it and set the option fields before opening. */
typedef struct cli_net {
    const char *path, *stages, *level;
    sl_batch_shape shape; /* If it has channels, the input image size. */
    bool resized;         /* The net had Input layers, which were resized to `shape`. */
    bool infer_phase;     /* Use phase TEST if only that phase has inputs. */
    sl_device *device;
    sl_document *document;
    Caffe__NetState state;
    sl_arena arena;
} cli_net;

#define NET_STATE_OPTIONS(net)                                                                               \
    {"stage", "A,B", "stages for the net's include and exclude rules", .text = &(net).stages},               \
    {                                                                                                        \
        "level", "N", "level for those rules", .text = &(net).level                                          \
    }

/* Fills in net->state from the stages and the level. */
sl_status parse_net_state(cli_net *net, sl_error *err);

static inline Caffe__Phase parse_phase(const char *name)
{
    return name && sl_equals_ignore_case(name, "TEST") ? CAFFE__PHASE__TEST : CAFFE__PHASE__TRAIN;
}

/* Opens the model, with random images of net->shape if that is given. */
sl_status open_model_for_profiling(const cli_net *net, sl_model_options options, sl_model **model,
                                   sl_error *err);

/* Fills in the model options that the command line determines. Close the net even after a failure. */
sl_status open_cli_net(cli_net *net, const shared_options *shared, Caffe__Phase phase,
                       sl_model_options *options, sl_error *err);
void close_cli_net(cli_net *net);

#endif
