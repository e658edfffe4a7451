#include "train/report/resume.h"

#include <string.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "train/report/csv.h"
#include "train/report/file_names.h"

enum { MAX_CSV_BYTES = 1 << 30, MAX_BACKUP_FILES = 10 };

typedef struct resume_state {
    sl_metrics *metrics;
    int iteration;
    sl_path output_path; /* The file that this run will write. */
    bool lossless;       /* Of the latest load, as for sl_csv_parse(). */
} resume_state;

/* The CSV path of the run that wrote PREFIX_iter_N.solverstate, or else that of this run. */
static sl_status find_csv(const resume_state *state, const char *snapshot, sl_path *path, sl_error *err)
{
    const char *end = sl_path_get_basename(snapshot);
    for (const char *match = end; (match = strstr(match, "_iter_")); match++)
        end = match;
    SL_TRY(sl_path_format(path, err, "%.*s" SL_REPORT_DIRECTORY_SUFFIX "/" SL_CSV_NAME, (int)(end - snapshot),
                          snapshot));
    if (sl_file_get_kind(path->text) == SL_FILE)
        return SL_OK;
    SL_TRY(sl_path_get_parent(path, snapshot, err));
    SL_TRY(sl_path_join(path, path->text, SL_CSV_NAME, err));
    if (sl_file_get_kind(path->text) != SL_FILE)
        *path = state->output_path;
    return SL_OK;
}

/* Replaces the table's rows. */
static sl_status load_csv(resume_state *state, const char *path, sl_error *err)
{
    state->metrics->row_count = 0;
    sl_buffer text = {0};
    sl_status status = sl_read_file(path, MAX_CSV_BYTES, &text, err);
    if (status == SL_OK) {
        status = sl_csv_parse((char *)text.data, state->iteration, state->metrics, &state->lossless, err);
        if (status != SL_OK)
            sl_error_add_prefix(err, "%s", path);
    }
    sl_buffer_free(&text);
    return status;
}

static bool reaches_snapshot(const resume_state *state)
{
    return sl_metrics_get_latest(state->metrics, SL_METRIC_ITERATION) + SL_MAX_ROW_GAP >= state->iteration;
}

/* A run that was restarted from scratch by mistake, and stopped, has moved the rows to a backup file. */
static bool load_backup(resume_state *state, const char *directory)
{
    sl_path path;
    sl_error ignored;
    int latest = sl_report_find_unused_number(directory, "old") - 1;
    for (int number = latest; number > SL_MAX(latest - MAX_BACKUP_FILES, 0); number--)
        if (sl_report_format_numbered_path(state->output_path.text, "old", number, &path, &ignored) ==
                SL_OK &&
            load_csv(state, path.text, &ignored) == SL_OK && reaches_snapshot(state))
            return true;
    return false;
}

bool sl_metrics_resume(sl_metrics *metrics, const char *snapshot, int iteration, const char *directory)
{
    resume_state state = {.metrics = metrics, .iteration = iteration};
    sl_path path;
    sl_error err;
    if (sl_path_join(&state.output_path, directory, SL_CSV_NAME, &err) != SL_OK ||
        find_csv(&state, snapshot, &path, &err) != SL_OK || sl_file_get_kind(path.text) != SL_FILE)
        return false;
    bool is_output_file =
        sl_file_stamp_equals(sl_file_get_stamp(path.text), sl_file_get_stamp(state.output_path.text));
    sl_status status = load_csv(&state, path.text, &err);
    if (status == SL_OK && is_output_file && !reaches_snapshot(&state)) {
        if (load_backup(&state, directory))
            return false;
        status = load_csv(&state, path.text, &err);
    }
    if (status != SL_OK)
        sl_log("Warning: the report's curves restart: %s", err.message);
    return status == SL_OK && is_output_file && state.lossless;
}
