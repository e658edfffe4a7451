/* The dataset reader interface: format detection, and splits of labelled samples in any format. */
#ifndef SL_DATASETS_DATASET_H
#define SL_DATASETS_DATASET_H

#include "common/store/summary.h"
#include "formats/datasets/sample.h"
#include "formats/datasets/source.h"

#define SL_DATASET_FORMATS "mnist|cifar10|cifar100|voc|coco|yolo|folders|list|ssd-list|words|characters"
/* The name of the only split of a dataset that has none. */
#define SL_DEFAULT_SPLIT "all"
#define SL_BOX_FRAMES "upright|stored"
#define SL_BOX_SCALES "stated|image"
#define SL_LABEL_TYPES "xml|json|txt"

/* Zero-initialized means the defaults. */
typedef struct sl_dataset_options {
    const char *format; /* NULL auto-detects it. */
    const char *split;  /* NULL selects all. */
    const char *labels; /* A class names file or a label map that overrides the dataset's own. */
    const char *images; /* The image directory, if separate from the annotations. */
    bool coarse;        /* CIFAR-100's 20 superclasses, not its 100 classes. */
    /* Classes, indexed by label, that keep their labels; new ones follow them. */
    const char *const *known_classes;
    size_t known_class_count;
    const char *box_frame; /* The coordinate frame of boxes on EXIF-rotated images, if ambiguous. */
    const char *box_scale; /* Which size boxes refer to, if the stated size is not the image's. */

    /* For Caffe's converters: the source is the list file, and the format "list" or "ssd-list". */
    const char *root;       /* Prefix of each listed path; disables searching. May be "". */
    const char *label_type; /* NULL uses each annotation's extension. */
    bool shuffle;           /* Lists only. */
    uint64_t seed;
} sl_dataset_options;

typedef struct sl_split {
    const char *name;             /* Valid as a directory name. */
    uint64_t expected_samples;    /* Including samples with errors. */
    uint64_t expected_bytes;      /* Of its image files or pixels. */
    const sl_source_file **files; /* Their meaning depends on the format. */
    size_t file_count, file_capacity;
} sl_split;

/* The coordinate frame in which EXIF-rotated images were annotated. */
typedef enum sl_box_frame { SL_FRAME_UNKNOWN, SL_FRAME_UPRIGHT, SL_FRAME_STORED } sl_box_frame;

typedef struct sl_dataset {
    const struct sl_dataset_format *format;
    const sl_source *source;
    sl_dataset_options options;
    sl_split *splits; /* At least one. */
    size_t split_count, split_capacity;
    const char **class_names; /* Indexed by label; every label has one. */
    size_t class_count;
    const int64_t *class_ids; /* Indexed by label, if the dataset has its own class ids; else NULL. */
    /* Changes with the samples, the classes, and the size or modification time of any image file. */
    uint64_t fingerprint;
    sl_box_frame box_frame; /* For images whose frame cannot be inferred. */
    /* For the format implementations. */
    struct sl_classes *classes;
    struct sl_images *images;
    sl_source expanded_source; /* The whole directory of an explicit file, if the format needs it. */
    void *state;
    sl_arena arena;
} sl_dataset;

struct sl_sample_builder;

typedef struct sl_dataset_format {
    const char *name;
    int key_digits;          /* In the keys that Caffe's converter writes. */
    bool rgb;                /* The channel order is RGB. */
    bool raw;                /* Samples are pixels, not image files. */
    bool detection;          /* Samples have boxes, and label 0 is the background. */
    sl_token_unit sequences; /* Samples are tokens, and label 0 is the boundary token. */
    /* Format detection. Set one of the two: by any file's name, or by inspecting the source. */
    bool (*matches_file_name)(const char *canonical_name);
    bool (*detect)(const sl_source *source);
    /* Lists the splits without reading them, so that a corrupt split does not block another. */
    sl_status (*find_splits)(sl_dataset *dataset, sl_error *err);
    /* Loads the classes that the dataset declares. A raw format also sizes the selected splits. */
    sl_status (*load_metadata)(sl_dataset *dataset, sl_error *err);
    /* Raw formats implement `read`; the others implement `walk`. */
    sl_status (*read)(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                      void *context, sl_error *err);
    sl_status (*walk)(struct sl_sample_builder *builder, const sl_split *split, sl_error *err);
    void (*close)(void *state);
} sl_dataset_format;

/* Borrows `source` and the options' strings. Close the dataset even on failure. */
sl_status sl_dataset_open(const sl_source *source, const sl_dataset_options *options, sl_dataset *dataset,
                          sl_error *err);
/* Likewise, from an IDX file of images and one of labels, whatever their names. */
sl_status sl_dataset_open_idx(const sl_source *source, const sl_source_file *const files[2],
                              sl_dataset *dataset, sl_error *err);
/* Likewise, with only the classes from a names file or a label map, from label 0. */
sl_status sl_dataset_open_classes(const char *labels, sl_dataset *dataset, sl_error *err);
void sl_dataset_close(sl_dataset *dataset);

/* Visits a split's samples in a deterministic order, from one thread at a time, and continues past samples
 * with errors. Corruption in a raw pixel file may be detected only after its last sample. */
sl_status sl_dataset_read(const sl_dataset *dataset, const sl_split *split, sl_sample_visitor *visit,
                          void *context, sl_error *err);

/* Visits the warnings that belong to no sample: the images that are in no split. */
sl_status sl_dataset_visit_warnings(const sl_dataset *dataset, sl_sample_warning_visitor *visit,
                                    void *context, sl_error *err);

/* For the format implementations. */
extern const sl_dataset_format sl_format_mnist, sl_format_cifar10, sl_format_cifar100, sl_format_voc,
    sl_format_coco, sl_format_yolo, sl_format_directories, sl_format_list, sl_format_ssd_list,
    sl_format_words, sl_format_characters;
/* Adds the files to the split `name`, creating it if necessary. */
sl_status sl_dataset_add_split(sl_dataset *dataset, const char *name, const sl_source_file *const *files,
                               size_t file_count, sl_error *err);

#endif
