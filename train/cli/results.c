#include "train/cli/results.h"

#include <stdio.h>

void print_ap_result(const sl_ap_result *result)
{
    printf("%-24s %8s %8s\n", "class", "objects", "AP");
    for (const sl_class_ap *row = result->classes; row < result->classes + result->class_count; row++)
        if (row->ground_truth_count)
            printf("%-24s %8zu %8.4f\n", row->name, row->ground_truth_count, row->ap);
        else
            printf("%-24s %8d %8s\n", row->name, 0, "excluded");
    if (result->protocol == SL_COCO)
        printf("AP50 = %g\nAP75 = %g\n", result->ap50, result->ap75);
    printf("mAP = %g (%s)\n", result->mean, sl_ap_get_protocol_name(result->protocol));
}

bool add_ap_result_json(json_t *object, const sl_ap_result *result)
{
    json_t *classes = json_array();
    for (const sl_class_ap *row = result->classes; row < result->classes + result->class_count; row++)
        classes = sl_json_append(
            classes, json_pack("{si ss sI so}", "label", row->label, "name", row->name, "objects",
                               (json_int_t)row->ground_truth_count, "AP",
                               row->ground_truth_count ? sl_json_create_number(row->ap) : json_null()));
    bool coco = result->protocol == SL_COCO;
    return !json_object_update_new(
        object, json_pack("{so ss so* so* so}", "mAP", sl_json_create_number(result->mean), "protocol",
                          sl_ap_get_protocol_name(result->protocol), "AP50",
                          coco ? sl_json_create_number(result->ap50) : nullptr, "AP75",
                          coco ? sl_json_create_number(result->ap75) : nullptr, "classes", classes));
}

void print_scores(const sl_scores *scores)
{
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++) {
        if (score->ap_result)
            print_ap_result(score->ap_result);
        for (size_t at = 0; at < score->count && !score->ap_result; at++)
            printf("%s = %s\n", score->output->name, sl_score_format(score, at).text);
    }
}

json_t *shape_to_json(const sl_shape *shape)
{
    json_t *list = json_array();
    for (int axis = 0; axis < shape->axes; axis++)
        list = sl_json_append(list, json_integer(shape->sizes[axis]));
    return list;
}

static json_t *score_to_json(const sl_score *score)
{
    if (score->count == 1)
        return sl_json_create_number(sl_score_get_mean(score, 0));
    json_t *list = json_array();
    for (size_t at = 0; at < score->count; at++)
        list = sl_json_append(list, sl_json_create_number(sl_score_get_mean(score, at)));
    return list;
}

json_t *scores_to_json(const sl_scores *scores)
{
    json_t *object = json_object();
    for (const sl_score *score = scores->outputs; score < scores->outputs + scores->count; score++) {
        bool is_first_detection = score->ap_result && !json_object_get(object, "mAP");
        if (is_first_detection
                ? !add_ap_result_json(object, score->ap_result)
                : json_object_set_new(object, score->output->name, score_to_json(score)) != 0) {
            json_decref(object);
            return nullptr;
        }
    }
    return object;
}
