#include "train/report/files.h"

#include <math.h>

#include "common/base/files.h"
#include "common/base/log.h"
#include "common/platform/clock.h"
#include "train/report/csv.h"
#include "train/report/file_names.h"
#include "train/report/resume.h"

/* Each of the two files waits this many times its last write duration, so together they cost 1% of the
 * time. */
enum { THROTTLE_FACTOR = 200, CSV_SECONDS = 1, PAGE_SECONDS = 10 };

static sl_status back_up_earlier_file(sl_report_files *files, sl_report_file *file, sl_error *err)
{
    if (file->needs_backup && sl_file_get_kind(file->path.text) == SL_FILE) {
        if (!files->old_number)
            files->old_number = sl_report_find_unused_number(files->directory.text, "old");
        sl_path backup_path;
        SL_TRY(sl_report_format_numbered_path(file->path.text, "old", files->old_number, &backup_path, err));
        SL_TRY(sl_rename(file->path.text, backup_path.text, err));
        sl_log("The earlier %s is kept as %s", sl_path_get_basename(file->path.text), backup_path.text);
    }
    file->needs_backup = false;
    return SL_OK;
}

static sl_status set_directory(sl_report_files *files, const char *directory, const char *suffix,
                               sl_error *err)
{
    SL_TRY(sl_path_format(&files->directory, err, "%s%s", directory, suffix));
    SL_TRY(sl_path_join(&files->csv.path, files->directory.text, SL_CSV_NAME, err));
    SL_TRY(sl_path_join(&files->page.path, files->directory.text, SL_PAGE_NAME, err));
    return sl_path_join(&files->lock_path, files->directory.text, ".report.lock", err);
}

/* False only if another run holds the directory's lock. */
static bool lock_directory(sl_report_files *files)
{
    sl_error ignored;
    if (sl_file_open_read_write(files->lock_path.text, &files->lock, &ignored) != SL_OK ||
        sl_file_try_lock(files->lock))
        return true;
    sl_file_close(files->lock);
    files->lock = nullptr;
    return false;
}

sl_status sl_report_files_open(sl_report_files *files, sl_run *run, const char *out, const char *prefix,
                               const char *snapshot, sl_error *err)
{
    sl_report_file initial = {.last_write_time = sl_clock_get_seconds(), .needs_backup = true};
    *files = (sl_report_files){.csv = initial, .page = initial};
    files->page.last_write_time -=
        PAGE_SECONDS - CSV_SECONDS; /* The first page is written with the first rows. */
    if (out)
        SL_TRY(set_directory(files, out, "", err));
    if (!out || !lock_directory(files))
        SL_TRY(set_directory(files, prefix, SL_REPORT_DIRECTORY_SUFFIX, err));
    if (snapshot && sl_metrics_resume(&run->metrics, snapshot, run->iteration, files->directory.text))
        files->csv.needs_backup = files->page.needs_backup = false;
    sl_log("Reporting to %s", files->page.path.text);
    return SL_OK;
}

void sl_report_files_close(sl_report_files *files)
{
    sl_error ignored;
    if (files->lock)
        (void)sl_remove(files->lock_path.text, &ignored);
    sl_file_close(files->lock);
    files->lock = nullptr;
}

static sl_status append_to_file(const char *path, uint64_t size, sl_bytes text, sl_error *err)
{
    sl_file *file;
    SL_TRY(sl_file_open_read_write(path, &file, err));
    sl_status status = sl_file_seek(file, size, err);
    if (status == SL_OK)
        status = sl_file_write(file, text.data, text.size, err);
    sl_file_close(file);
    return status;
}

/* Appends if the file is unchanged since our last write. It is never held open, so that a spreadsheet can
 * open it. */
static sl_status write_csv(sl_report_files *files, sl_run *run, const char *path, sl_error *err)
{
    bool intact = run->metrics.unchanged_rows >= files->rows_written &&
                  sl_file_stamp_equals(files->stamp, sl_file_get_stamp(path));
    size_t first = intact ? files->rows_written : 0;
    sl_buffer text = {0};
    sl_status status = sl_csv_print(&run->metrics, first, &text, err);
    bool replaces = !first && sl_file_get_kind(path) != SL_ABSENT;
    if (status == SL_OK)
        status = replaces
                     ? sl_write_file(path, sl_buffer_get_bytes(&text), err)
                     : append_to_file(path, first ? files->stamp.size : 0, sl_buffer_get_bytes(&text), err);
    sl_buffer_free(&text);
    SL_TRY(status);
    files->rows_written = run->metrics.unchanged_rows = run->metrics.row_count;
    files->stamp = sl_file_get_stamp(path);
    return SL_OK;
}

static sl_status write_report_file(sl_report_files *files, const sl_report_file *file, sl_run *run,
                                   const char *path, sl_error *err)
{
    return file == &files->csv ? write_csv(files, run, path, err) : sl_run_write_page(run, path, err);
}

static sl_status write_in_place(sl_report_files *files, sl_report_file *file, sl_run *run, sl_error *err)
{
    if (sl_file_get_kind(files->directory.text) != SL_DIRECTORY)
        SL_TRY(sl_make_directories(files->directory.text, err));
    SL_TRY(back_up_earlier_file(files, file, err));
    return write_report_file(files, file, run, file->path.text, err);
}

static void update_file(sl_report_files *files, sl_report_file *file, sl_run *run, bool is_final)
{
    double start_time = sl_clock_get_seconds();
    sl_error err, ignored;
    sl_path fallback_path;
    bool failed = write_in_place(files, file, run, &err) != SL_OK;
    if (failed && is_final && !files->new_number)
        files->new_number = sl_report_find_unused_number(files->directory.text, "new");
    if (failed && is_final &&
        sl_report_format_numbered_path(file->path.text, "new", files->new_number, &fallback_path, &ignored) ==
            SL_OK &&
        write_report_file(files, file, run, fallback_path.text, &ignored) == SL_OK)
        sl_log("Warning: %s\nIts content is in %s instead", err.message, fallback_path.text);
    else if (failed && (is_final || !file->failing))
        sl_log("Warning: %s%s", err.message,
               is_final ? "" : "\nTraining goes on, and tries that file again later");
    file->failing = failed;
    file->has_new_results = false;
    file->last_write_time = sl_clock_get_seconds();
    file->write_seconds = file->last_write_time - start_time;
}

static bool is_due(const sl_report_file *file, double now, double interval)
{
    return now - file->last_write_time >=
           fmax(file->has_new_results ? 0 : interval, THROTTLE_FACTOR * file->write_seconds);
}

void sl_report_files_update(sl_report_files *files, sl_run *run, sl_report_trigger trigger)
{
    double now = sl_clock_get_seconds();
    bool is_final = trigger == SL_AT_END;
    if (trigger == SL_AFTER_RESULTS)
        files->csv.has_new_results = files->page.has_new_results = true;
    if (is_final || (trigger == SL_AFTER_SNAPSHOT && !files->csv.failing) ||
        is_due(&files->csv, now, CSV_SECONDS))
        update_file(files, &files->csv, run, is_final);
    if (is_final || is_due(&files->page, now, PAGE_SECONDS))
        update_file(files, &files->page, run, is_final);
}
