#include "common/base/command.h"
#include "dbtool/commands.h"

int main(int argc, char **argv)
{
    static const sl_command commands[] = {
        {"import", "turn a dataset into a sharded store", dbtool_import},
        {"info", "show a store's size, classes and shards", dbtool_info},
        {"ls", "list its records", dbtool_ls},
        {"get", "save one record as an image", dbtool_get},
        {"browse", "write a page of charts and thumbnails", dbtool_browse},
        {"lint", "look for duplicates, leakage, rare classes and bad boxes", dbtool_lint},
        {"verify", "check every byte", dbtool_verify},
        {"mean", "write the mean image for Caffe's mean_file", dbtool_mean},
        {"repair", "salvage the readable records of a corrupt store", dbtool_repair},
        {"export", "write VOC, COCO, YOLO, class directories or one Caffe database", dbtool_export},
        {"split", "divide a store into parts with the same mix of classes", dbtool_split},
        {"merge", "join stores, matching their classes by name", dbtool_merge},
        {"reshard", "copy a store with another shard size or backend", dbtool_reshard},
        {"convert_imageset", "replaces Caffe's tool", dbtool_convert_imageset},
        {"convert_annoset", "replaces Caffe-SSD's tool", dbtool_convert_annoset},
        {"convert_mnist_data", "replaces Caffe's tool", dbtool_convert_mnist_data},
        {"convert_cifar_data", "replaces Caffe's tool", dbtool_convert_cifar_data},
        {"convert_mnist_siamese_data", "replaces Caffe's tool", dbtool_convert_mnist_siamese_data},
        {"compute_image_mean", "replaces Caffe's tool", dbtool_compute_image_mean},
        {0},
    };
    static const sl_command_set dbtool = {
        .program = "dbtool",
        .description =
            "Turns image datasets into verified, sharded stores that Caffe can read, and inspects them.",
        .examples = "  dbtool import downloads/mnist data/mnist\n"
                    "  dbtool info data/mnist/train\n"
                    "  dbtool get data/mnist/train 0 first.png\n",
        .commands = commands,
    };
    return sl_command_main(&dbtool, argc, argv);
}
