/* Builds an export's class list, with unique, sanitized names. */
#include <inttypes.h>

#include "common/store/checksum.h"
#include "dbtool/export/export.h"

static sl_status list_classes(export_job *job, sl_error *err)
{
    const sl_store_summary *summary = &job->input.summary;
    sl_label_count *labels =
        sl_arena_alloc(&job->arena, summary->class_count + summary->label_count + 1, sizeof *labels);
    if (!labels)
        return sl_fail_memory(err);
    size_t count = 0, used_index = 0;
    for (int32_t named_label = job->detection;
         (size_t)named_label < summary->class_count || used_index < summary->label_count;) {
        bool has_more_names = (size_t)named_label < summary->class_count;
        if (used_index < summary->label_count &&
            (!has_more_names || summary->labels[used_index].label <= named_label))
            labels[count] = summary->labels[used_index++];
        else
            labels[count].label = named_label;
        named_label += has_more_names && labels[count].label == named_label;
        count++;
    }
    job->classes = (sl_store_summary){.labels = labels, .label_count = count};
    return SL_OK;
}

/* Readers trim names and parse one per line. */
static sl_status sanitize_class_name(const char *name, sl_buffer *line, sl_error *err)
{
    line->size = 0;
    for (size_t remaining = strlen(name), size; remaining; remaining -= size, name += size) {
        int32_t code = decode_code_point((sl_bytes){(const uint8_t *)name, remaining}, &size);
        bool is_forbidden = code < 0 || (code == ' ' && (!line->size || remaining == 1));
        SL_TRY(sl_buffer_append(line, is_forbidden ? "_" : name, is_forbidden ? 1 : size, err));
    }
    return line->size ? SL_OK : sl_buffer_printf(line, err, "_");
}

static sl_status make_unique_class_name(export_job *job, const char *name, int32_t label, sl_error *err)
{
    if (job->format->class_directories) {
        file_name directory = sanitize_file_name(sl_string_to_bytes(name));
        SL_TRY(reserve_unique_name(&job->used_names, 0, (uint32_t)label, &directory, err));
        job->text.size = 0;
        return sl_buffer_printf(&job->text, err, "%s", directory.text);
    }
    SL_TRY(sanitize_class_name(name, &job->text, err));
    for (;;) {
        bool inserted;
        SL_TRY(sl_hash_set_insert(&job->used_names, sl_checksum_bytes(sl_buffer_get_bytes(&job->text), 0),
                                  &inserted, err));
        if (inserted)
            return SL_OK;
        SL_TRY(sl_buffer_printf(&job->text, err, "_%" PRId32, label));
    }
}

sl_status export_assign_class_names(export_job *job, sl_error *err)
{
    SL_TRY(input_count_labels(&job->input, err));
    SL_TRY(list_classes(job, err));
    job->class_names = sl_arena_alloc(&job->arena, job->classes.label_count + 1, sizeof *job->class_names);
    if (!job->class_names)
        return sl_fail_memory(err);
    for (size_t i = 0; i < job->classes.label_count; i++) {
        int32_t label = job->classes.labels[i].label;
        const char *name = get_class_name(&job->input.summary, label);
        if (!name && !(name = sl_arena_printf(&job->arena, "%" PRId32, label)))
            return sl_fail_memory(err);
        SL_TRY(make_unique_class_name(job, name, label, err));
        job->class_names[i] = sl_arena_strndup(&job->arena, (const char *)job->text.data, job->text.size);
        if (!job->class_names[i])
            return sl_fail_memory(err);
        job->renamed_classes += strcmp(name, job->class_names[i]) != 0;
    }
    return SL_OK;
}

sl_status export_find_class(const export_job *job, int32_t label, size_t *index, sl_error *err)
{
    *index = find_label_index(&job->classes, label);
    if (*index < job->classes.label_count && job->classes.labels[*index].label == label)
        return SL_OK;
    return sl_fail(err, SL_CORRUPT, "its label %" PRId32 " is not among the store's; run 'dbtool verify'",
                   label);
}

sl_status export_write_labelmap(export_job *job, sl_error *err)
{
    sl_store_summary summary = job->input.summary;
    const char **names = sl_arena_alloc(&job->arena, summary.class_count + 1, sizeof *names);
    if (!names)
        return sl_fail_memory(err);
    for (size_t label = 0, index; label < summary.class_count; label++)
        names[label] = export_find_class(job, (int32_t)label, &index, err) == SL_OK
                           ? job->class_names[index]
                           : summary.class_names[label];
    summary.class_names = names;
    return write_labelmap(job->directory, &summary, err);
}
