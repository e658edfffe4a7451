/* Drop-in replacements for Caffe's and Caffe-SSD's converters, with the same arguments and flags. */
#include "common/base/path.h"
#include "common/base/string_utils.h"
#include "common/store/backend.h"
#include "dbtool/commands.h"
#include "dbtool/import/import.h"

#define OUTPUT_HELP                                                                                          \
    "The output is a store. If it fits one shard, Caffe opens it by the same path, as it would its own."

#define BACKEND_OPTION(variable)                                                                             \
    {"backend", .help = "the database backend (default: lmdb)", .text = &(variable),                         \
     .choices = SL_STORE_BACKENDS}

/* Scripts pass glog's flags to every Caffe tool. They only redirect the log, which here is always stderr. */
static int drop_log_flags(int argc, char **argv)
{
    static const char *const flags[] = {
        "logtostderr", "alsologtostderr", "colorlogtostderr", "minloglevel=", "stderrthreshold=", "log_dir=",
        "v="};
    int kept_count = 0;
    for (int i = 0; i < argc; i++) {
        bool dropped = false;
        for (size_t j = 0; j < SL_COUNT(flags) && argv[i][0] == '-'; j++)
            dropped |= sl_starts_with(argv[i] + strspn(argv[i], "-"), flags[j]);
        if (!dropped)
            argv[kept_count++] = argv[i];
    }
    return kept_count;
}

static sl_status parse_arguments(sl_syntax syntax, import_request *request, int argc, char **argv,
                                 sl_error *err)
{
    import_options shared = import_get_shared_options(request);
    syntax.shared_options = shared.list;
    syntax.min_operands = syntax.max_operands = 3;
    request->for_caffe = true;
    argc = drop_log_flags(argc, argv);
    return sl_options_parse(&syntax, &argc, argv, err);
}

/* The flags shared by convert_imageset and convert_annoset. */
typedef struct image_flags {
    import_request request;
    bool encoded;
    const char *encode_type;
    int64_t seed;
} image_flags;

#define IMAGE_OPTIONS(flags)                                                                                 \
    {"gray", .help = "store grey images", .flag = &(flags).request.transform.gray},                          \
        {"shuffle", .help = "shuffle the list", .flag = &(flags).request.dataset.shuffle},                   \
        {"seed", "N", "the shuffle seed (default: 0)", .integer = &(flags).seed},                            \
        BACKEND_OPTION((flags).request.backend),                                                             \
        {"resize-width", "N", "resize, if the height is given too", .min = INT32_MIN,                        \
         .integer = &(flags).request.transform.width},                                                       \
        {"resize-height", "N", "resize, if the width is given too", .min = INT32_MIN,                        \
         .integer = &(flags).request.transform.height},                                                      \
        {"check-size", .help = "fail unless all images are of one size",                                     \
         .flag = &(flags).request.check_size},                                                               \
        {"encoded", .help = "store image files, not raw pixels", .flag = &(flags).encoded},                  \
    {                                                                                                        \
        "encode-type", "TYPE", "store files of this type: jpg or png", .text = &(flags).encode_type          \
    }

static sl_status choose_encoding(const image_flags *flags, import_encoding *encoding, sl_error *err)
{
    const char *type = flags->encode_type ? flags->encode_type : "";
    if (!*type)
        *encoding = flags->encoded ? ENCODE_UNCHANGED : ENCODE_RAW;
    else if (sl_equals_ignore_case(type, "jpg") || sl_equals_ignore_case(type, "jpeg"))
        *encoding = ENCODE_JPEG;
    else if (sl_equals_ignore_case(type, "png"))
        *encoding = ENCODE_PNG;
    else
        return sl_fail(err, SL_USAGE, "--encode_type takes jpg or png, not '%s'", type);
    return SL_OK;
}

static sl_status convert_list(image_flags *flags, const char *format, char **operands, sl_error *err)
{
    import_request *request = &flags->request;
    SL_TRY(choose_encoding(flags, &request->transform.encoding, err));
    if (request->transform.width <= 0 || request->transform.height <= 0)
        request->transform.width = request->transform.height = 0;
    request->dataset.format = format;
    request->dataset.seed = (uint64_t)flags->seed;
    request->dataset.root = operands[0];
    request->source = operands[1];
    request->output = operands[2];
    return import_run(request, err);
}

sl_status dbtool_convert_imageset(int argc, char **argv, sl_error *err)
{
    image_flags flags = {.request.transform.omit_shape = true};
    const sl_syntax syntax = {
        .usage = "dbtool convert_imageset [options] ROOTFOLDER/ LISTFILE DB_NAME",
        .description = "Imports a list of 'image label' lines, like Caffe's tool.\n" OUTPUT_HELP,
        .examples =
            "  dbtool convert_imageset --resize_height=256 --resize_width=256 images/ train.txt train_lmdb\n",
        .options = (const sl_option[]){IMAGE_OPTIONS(flags), {0}},
    };
    SL_TRY(parse_arguments(syntax, &flags.request, argc, argv, err));
    return convert_list(&flags, "list", argv, err);
}

sl_status dbtool_convert_annoset(int argc, char **argv, sl_error *err)
{
    image_flags flags = {.request = {.transform.annotated = true, .dataset.label_type = "xml"}};
    sl_dataset_options *dataset = &flags.request.dataset;
    const char *type = "classification", *map = "";
    bool check_label = false;
    const sl_option options[] = {
        {"anno-type", "TYPE", "classification (default) or detection", .text = &type,
         .choices = "classification|detection"},
        {"label-type", .help = "the annotations' format (default: xml)", .text = &dataset->label_type,
         .choices = SL_LABEL_TYPES},
        {"label-map-file", "FILE", "the label map, which detection needs", .text = &map},
        {"check-label", .help = "has no effect: the label map is always checked", .flag = &check_label},
        {"min-dim", "N", "enlarge images whose shorter side is below this",
         .integer = &flags.request.transform.min_dim},
        {"max-dim", "N", "shrink images whose longer side is above this",
         .integer = &flags.request.transform.max_dim},
        IMAGE_OPTIONS(flags),
        {0},
    };
    const sl_syntax syntax = {
        .usage = "dbtool convert_annoset [options] ROOTFOLDER/ LISTFILE DB_NAME",
        .description = "Imports a list of 'image annotation' or 'image label' lines, like Caffe-SSD's "
                       "tool.\n" OUTPUT_HELP,
        .examples =
            "  dbtool convert_annoset --anno_type=detection --label_map_file=labelmap_voc.prototxt \\\n"
            "      --encode_type=jpg VOCdevkit/ trainval.txt trainval_lmdb\n",
        .options = options,
    };
    SL_TRY(parse_arguments(syntax, &flags.request, argc, argv, err));
    if (strcmp(type, "detection") != 0) {
        dataset->label_type = nullptr;
        return convert_list(&flags, "list", argv, err);
    }
    if (!*map)
        return sl_fail(err, SL_USAGE, "detection needs --label_map_file");
    dataset->labels = map;
    return convert_list(&flags, "ssd-list", argv, err);
}

static sl_status convert_idx(sl_syntax syntax, import_request *request, int argc, char **argv, sl_error *err)
{
    SL_TRY(parse_arguments(syntax, request, argc, argv, err));
    request->source = argv[0];
    request->idx_labels = argv[1];
    request->output = argv[2];
    return import_run(request, err);
}

sl_status dbtool_convert_mnist_data(int argc, char **argv, sl_error *err)
{
    import_request request = {0};
    const sl_syntax syntax = {
        .usage = "dbtool convert_mnist_data [options] IMAGE_FILE LABEL_FILE DB_NAME",
        .description = "Imports a pair of IDX files, like Caffe's tool.\n" OUTPUT_HELP,
        .examples =
            "  dbtool convert_mnist_data t10k-images-idx3-ubyte t10k-labels-idx1-ubyte mnist_test_lmdb\n",
        .options = (const sl_option[]){BACKEND_OPTION(request.backend), {0}},
    };
    return convert_idx(syntax, &request, argc, argv, err);
}

sl_status dbtool_convert_mnist_siamese_data(int argc, char **argv, sl_error *err)
{
    import_request request = {.siamese_pairs = true, .backend = "leveldb"};
    const sl_syntax syntax = {
        .usage = "dbtool convert_mnist_siamese_data [options] IMAGE_FILE LABEL_FILE DB_NAME",
        .description =
            "Stores random pairs of IDX images in LevelDB, with label 1 if they are of one class, like "
            "Caffe's tool.\n" OUTPUT_HELP,
        .examples =
            "  dbtool convert_mnist_siamese_data t10k-images-idx3-ubyte t10k-labels-idx1-ubyte pairs\n",
    };
    return convert_idx(syntax, &request, argc, argv, err);
}

sl_status dbtool_convert_cifar_data(int argc, char **argv, sl_error *err)
{
    import_request request = {.dataset.format = "cifar10"};
    const sl_syntax syntax = {
        .usage = "dbtool convert_cifar_data [options] INPUT_FOLDER OUTPUT_FOLDER lmdb|leveldb",
        .description =
            "Imports the binary CIFAR-10 as cifar10_train_lmdb and cifar10_test_lmdb, like Caffe's "
            "tool.\n" OUTPUT_HELP,
        .examples = "  dbtool convert_cifar_data data/cifar10 examples/cifar10 lmdb\n",
    };
    SL_TRY(parse_arguments(syntax, &request, argc, argv, err));
    const sl_store_backend *backend;
    if (sl_store_find_backend(argv[2], &backend, err) != SL_OK)
        return SL_USAGE;
    if (request.json)
        return sl_fail(err, SL_USAGE,
                       "this command makes two imports and has no --json; use 'dbtool import'");
    sl_path output;
    request.source = argv[0];
    request.output = output.text;
    request.backend = backend->name;
    static const char *const splits[] = {"train", "test"};
    for (size_t i = 0; i < SL_COUNT(splits); i++) {
        request.dataset.split = splits[i];
        SL_TRY(sl_path_format(&output, err, "%s/cifar10_%s_%s", argv[1], splits[i], backend->name));
        SL_TRY(import_run(&request, err));
    }
    return SL_OK;
}

sl_status dbtool_compute_image_mean(int argc, char **argv, sl_error *err)
{
    const char *backend = nullptr;
    const sl_syntax syntax = {
        .usage = "dbtool compute_image_mean [options] INPUT_DB [OUTPUT_FILE]",
        .description = "Prints each channel's mean and writes the mean image, like Caffe's tool.",
        .examples = "  dbtool compute_image_mean -backend=lmdb cifar10_train_lmdb mean.binaryproto\n",
        .options = (const sl_option[]){{"backend", .help = "has no effect: the database backend is detected",
                                        .text = &backend, .choices = SL_STORE_BACKENDS},
                                       {0}},
        .min_operands = 1,
        .max_operands = 2,
    };
    argc = drop_log_flags(argc, argv);
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    sl_store *store;
    SL_TRY(sl_store_open(argv[0], &store, err));
    sl_status status = compute_mean(store, argc > 1 ? argv[1] : nullptr, err);
    sl_store_close(store);
    return status;
}
