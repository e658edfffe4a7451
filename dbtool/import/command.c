#include "common/base/string_utils.h"
#include "common/store/backend.h"
#include "dbtool/commands.h"
#include "dbtool/import/import.h"

import_options import_get_shared_options(import_request *request)
{
    request->shard_size = SHARD_SIZE_UNSET;
    return (import_options){{
        {"shard-size", "SIZE", "the maximum size of a shard (default: 2GB)", .size = &request->shard_size},
        {"skip-bad", .help = "skip images that cannot be imported, and list them in the store",
         .flag = &request->skip_bad},
        {"max-bad", "N", "the most images that --skip-bad may skip in a split (default: 10% of them)",
         .integer = &request->max_bad, .min = 1},
        {"append", .help = "add to the store at OUT, keeping its labels", .flag = &request->append},
        {"overwrite", .help = "replace the store at OUT once the new one is complete",
         .flag = &request->overwrite},
        {"threads", "N", "the number of worker threads (default: one for each core)",
         .integer = &request->threads, .min = 1, .max = 1024},
        JSON_OPTION(request->json),
    }};
}

static import_encoding choose_encoding(const char *name, const import_transform *transform)
{
    if (!name)
        return transform->width || transform->gray ? ENCODE_RAW : ENCODE_UNCHANGED;
    return strcmp(name, "jpg") == 0 ? ENCODE_JPEG : strcmp(name, "png") == 0 ? ENCODE_PNG : ENCODE_RAW;
}

sl_status dbtool_import(int argc, char **argv, sl_error *err)
{
    import_request request = {0};
    sl_dataset_options *dataset = &request.dataset;
    const char *resize = nullptr, *encode = nullptr;
    const sl_option options[] = {
        {"format", "F", "the dataset's format (default: detect it)", .text = &dataset->format,
         .choices = SL_DATASET_FORMATS "|" DATABASE_FORMAT},
        {"split", "NAME", "import only this split, such as train or test", .text = &dataset->split},
        {"images", "DIR", "the directory of the images, if they are not with the annotations",
         .text = &dataset->images},
        {"labels", "FILE", "class names or tokens, one per line, or a label map", .text = &dataset->labels},
        {"resize", "WxH", "resize every image, and store raw pixels unless --encode is given",
         .text = &resize},
        {"gray", .help = "make every image grey, and store raw pixels likewise",
         .flag = &request.transform.gray},
        {"encode", .help = "how to store images (default: as they are)", .text = &encode,
         .choices = "raw|jpg|png"},
        {"backend", .help = "the database backend of each shard (default: lmdb)", .text = &request.backend,
         .choices = SL_STORE_BACKENDS},
        {"coarse", .help = "use CIFAR-100's 20 superclasses as labels", .flag = &dataset->coarse},
        {"box-frame",
         .help = "the orientation in which EXIF-rotated images were labelled, if it cannot be inferred",
         .text = &dataset->box_frame, .choices = SL_BOX_FRAMES},
        {"box-scale", .help = "which size boxes refer to, where the stated one is not the image's",
         .text = &dataset->box_scale, .choices = SL_BOX_SCALES},
        {0},
    };
    import_options shared = import_get_shared_options(&request);
    const sl_syntax syntax = {
        .usage = "dbtool import SOURCE OUT [options]",
        .description =
            "Turns Pascal VOC, COCO, YOLO, class directories, list files, MNIST, CIFAR, text or a Caffe "
            "database "
            "into a\n"
            "store. SOURCE is a directory, a file, or a .tar, .tar.gz or .zip archive. With several "
            "splits, OUT\n"
            "gets a store for each; otherwise OUT is the store. OUT is created atomically, and an "
            "import\n"
            "that was interrupted resumes when it is run again.",
        .examples = "  dbtool import VOCdevkit data/voc\n"
                    "  dbtool import images data/pets --resize 256x256 --skip-bad\n"
                    "  dbtool import instances_val2017.json data/coco-val --images val2017\n"
                    "  dbtool import cifar-10-binary.tar.gz data/cifar10 --shard-size 50MB\n"
                    "  dbtool import sentences.txt data/text --format words\n",
        .options = options,
        .shared_options = shared.list,
        .min_operands = 2,
        .max_operands = 2,
    };
    SL_TRY(sl_options_parse(&syntax, &argc, argv, err));
    if (resize && !sl_parse_dimensions(resize, &request.transform.width, &request.transform.height))
        return sl_fail(err, SL_USAGE, "--resize takes a width and a height, such as 256x256, not '%s'",
                       resize);
    request.transform.encoding = choose_encoding(encode, &request.transform);
    request.source = argv[0];
    request.output = argv[1];
    return import_run(&request, err);
}
