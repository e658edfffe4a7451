#include <leveldb/comparator.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/table_builder.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <new>

extern "C" {
#include "common/base/byte_reader.h"
#include "common/base/files.h"
#include "common/base/path.h"
#include "common/store/leveldb_library.h"
}

using leveldb::Slice;
using leveldb::Status;
using std::string;

namespace
{

Slice convert_to_slice(sl_bytes bytes)
{
    return {reinterpret_cast<const char *>(bytes.data), bytes.size};
}

sl_bytes convert_to_bytes(const Slice &slice)
{
    return {reinterpret_cast<const uint8_t *>(slice.data()), slice.size()};
}

Status convert_to_status(sl_status status, const sl_error &err)
{
    if (status == SL_OK)
        return Status::OK();
    // The library would report the file as corrupt, so call the program's new handler first.
    if (status == SL_NO_MEMORY && std::get_new_handler())
        std::get_new_handler()();
    return status == SL_NOT_FOUND ? Status::NotFound(err.message) : Status::IOError(err.message);
}

sl_status check_status(const Status &status, const string &directory, sl_error *err)
{
    if (status.ok())
        return SL_OK;
    return sl_fail(err, SL_CORRUPT,
                   "%s: cannot read the LevelDB (%s); restore it from a copy or make it again",
                   directory.c_str(), status.ToString().c_str());
}

// No exception may reach C.
template <typename Work> sl_status catch_bad_alloc(sl_error *err, Work work)
{
    try {
        return work();
    } catch (const std::bad_alloc &) {
        return sl_fail_memory(err);
    }
}

// A file on disk, or one that the library wrote into memory.
class readable_file final : public leveldb::SequentialFile, public leveldb::RandomAccessFile
{
  public:
    std::unique_ptr<sl_file, void (*)(sl_file *)> file{nullptr, sl_file_close};
    std::shared_ptr<string> memory;
    uint64_t size = 0;

    Status Read(uint64_t offset, size_t count, Slice *result, char *scratch) const override
    {
        count = offset < size ? SL_MIN(count, size - offset) : 0;
        *result = Slice(scratch, count);
        sl_error err;
        if (!memory)
            return convert_to_status(sl_file_read_at(file.get(), offset, scratch, count, &err), err);
        if (count)
            memory->copy(scratch, count, offset);
        return Status::OK();
    }

    Status Read(size_t count, Slice *result, char *scratch) override
    {
        Status status = Read(position, count, result, scratch);
        position += result->size();
        return status;
    }

    Status Skip(uint64_t count) override
    {
        position += count;
        return Status::OK();
    }

    // A table's footer has no checksum, and the library allocates whatever sizes it finds there.
    bool has_valid_footer() const
    {
        char footer[48] = {};
        Slice found;
        if (size < sizeof footer || !Read(size - sizeof footer, sizeof footer, &found, footer).ok())
            return false;
        sl_bytes input = convert_to_bytes(found);
        uint64_t value;
        for (int number = 0; number < 4; number++)
            if (!sl_bytes_read_varint(&input, &value) || value > size)
                return false;
        return true;
    }

  private:
    uint64_t position = 0;
};

class memory_file : public leveldb::WritableFile
{
  public:
    std::shared_ptr<string> memory = std::make_shared<string>();

    Status Append(const Slice &data) override
    {
        memory->append(data.data(), data.size());
        return Status::OK();
    }
    Status Close() override
    {
        return Status::OK();
    }
    Status Flush() override
    {
        return Status::OK();
    }
    Status Sync() override
    {
        return Status::OK();
    }
};

// An overlay Env: exposes the directory as ".", and keeps all writes in memory.
class overlay_env final : public leveldb::EnvWrapper
{
  public:
    const string directory;
    std::map<string, std::shared_ptr<string>> written; // By name; empty for a file that was removed.

    explicit overlay_env(const char *path) : EnvWrapper(Env::Default()), directory(path)
    {
    }

    Status NewSequentialFile(const string &path, leveldb::SequentialFile **result) override
    {
        auto file = std::make_unique<readable_file>();
        Status status = open(path, *file);
        *result = status.ok() ? file.release() : nullptr;
        return status;
    }

    Status NewRandomAccessFile(const string &path, leveldb::RandomAccessFile **result) override
    {
        auto file = std::make_unique<readable_file>();
        Status status = open(path, *file);
        if (status.ok() && !file->has_valid_footer())
            status = Status::Corruption(get_basename(path), "the end of the table is corrupt");
        *result = status.ok() ? file.release() : nullptr;
        return status;
    }

    Status NewWritableFile(const string &path, leveldb::WritableFile **result) override
    {
        *result = nullptr;
        if (opened)
            return Status::NotSupported("the database is read-only");
        auto file = std::make_unique<memory_file>();
        std::lock_guard<std::mutex> guard(lock);
        written[get_basename(path)] = file->memory;
        *result = file.release();
        return Status::OK();
    }

    bool FileExists(const string &path) override
    {
        readable_file file;
        return open(path, file).ok();
    }

    Status GetFileSize(const string &path, uint64_t *size) override
    {
        readable_file file;
        Status status = open(path, file);
        *size = file.size;
        return status;
    }

    Status GetChildren(const string &, std::vector<string> *names) override
    {
        sl_directory_listing listing;
        sl_error err;
        Status status = convert_to_status(sl_list_directory(directory.c_str(), &listing, &err), err);
        names->clear();
        for (size_t i = 0; i < listing.count; i++)
            names->push_back(listing.entries[i].name);
        sl_directory_listing_free(&listing);
        return status;
    }

    Status RenameFile(const string &from, const string &to) override
    {
        std::lock_guard<std::mutex> guard(lock);
        written[get_basename(to)] = std::move(written[get_basename(from)]);
        return Status::OK();
    }

    Status RemoveFile(const string &) override
    {
        return Status::OK();
    }
    Status CreateDir(const string &) override
    {
        return Status::OK();
    }
    Status RemoveDir(const string &) override
    {
        return Status::OK();
    }

    Status LockFile(const string &, leveldb::FileLock **file_lock) override
    {
        *file_lock = nullptr;
        return Status::OK();
    }

    Status NewLogger(const string &, leveldb::Logger **) override
    {
        return Status::NotSupported("no log");
    }

    // Compaction would copy the database into memory. Denied its output file, it stops; reads continue.
    void Schedule(void (*work)(void *), void *argument) override
    {
        opened = true; // Opening writes all that it needs before it schedules anything.
        EnvWrapper::Schedule(work, argument);
    }

  private:
    std::mutex lock;
    std::atomic<bool> opened{false};

    static string get_basename(const string &path)
    {
        return sl_path_get_basename(path.c_str());
    }

    Status open(const string &path, readable_file &file)
    {
        {
            std::lock_guard<std::mutex> guard(lock);
            auto found = written.find(get_basename(path));
            if (found != written.end() && found->second) {
                file.memory = found->second;
                file.size = file.memory->size();
                return Status::OK();
            }
        }
        sl_file *on_disk;
        sl_error err;
        sl_status status = sl_file_open((directory + "/" + get_basename(path)).c_str(), &on_disk, &err);
        if (status == SL_OK) {
            file.file.reset(on_disk);
            status = sl_file_get_size(on_disk, &file.size, &err);
        }
        return convert_to_status(status, err);
    }
};

leveldb::Options create_options(overlay_env *view)
{
    leveldb::Options options;
    options.env = view;
    options.paranoid_checks = true;
    options.max_open_files = 74; // The library's minimum: 64 tables.
    return options;
}

leveldb::ReadOptions create_read_options()
{
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    return options;
}

constexpr size_t TAG_BYTES = 8; // A table's keys end in a type and a sequence number.

class internal_key_comparator final : public leveldb::Comparator
{
  public:
    int Compare(const Slice &a, const Slice &b) const override
    {
        return Slice(a.data(), a.size() - TAG_BYTES).compare(Slice(b.data(), b.size() - TAG_BYTES));
    }
    const char *Name() const override
    {
        return "shardline.tagged";
    }
    void FindShortestSeparator(string *, const Slice &) const override
    {
    }
    void FindShortSuccessor(string *) const override
    {
    }
};

} // namespace

struct sl_leveldb_table final : memory_file {
    sl_file *file = nullptr;
    string key;
    sl_status status = SL_OK;
    sl_error failure{};
    internal_key_comparator order;
    std::unique_ptr<leveldb::TableBuilder> builder;
    bool finished = false;

    void write_pending()
    {
        if (status == SL_OK)
            status = sl_file_write(file, memory->data(), memory->size(), &failure);
        memory->clear();
    }

    sl_status get_status(sl_error *err) const
    {
        return status == SL_OK ? SL_OK : sl_fail(err, status, "%s", failure.message);
    }

    Status Append(const Slice &data) override
    {
        memory_file::Append(data);
        if (memory->size() >= 256 << 10)
            write_pending();
        return Status::OK();
    }
};

sl_status sl_leveldb_table_start(sl_file *file, sl_leveldb_table **table, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        auto created = std::make_unique<sl_leveldb_table>();
        leveldb::Options options;
        options.comparator = &created->order;
        options.compression = leveldb::kNoCompression;
        options.block_restart_interval = 1;
        options.block_size = SIZE_MAX;
        created->file = file;
        created->builder = std::make_unique<leveldb::TableBuilder>(options, created.get());
        *table = created.release();
        return SL_OK;
    });
}

sl_status sl_leveldb_table_add(sl_leveldb_table *table, sl_bytes key, sl_bytes value, sl_error *err)
{
    static const char value_at_sequence_1[TAG_BYTES] = {1, 1};
    return catch_bad_alloc(err, [&] {
        table->key.assign(convert_to_slice(key).data(), key.size).append(value_at_sequence_1, TAG_BYTES);
        table->builder->Add(table->key, convert_to_slice(value));
        return table->get_status(err);
    });
}

sl_status sl_leveldb_table_end_block(sl_leveldb_table *table, uint64_t *length, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        table->builder->Flush();
        *length = table->builder->FileSize();
        return table->get_status(err);
    });
}

sl_status sl_leveldb_table_finish(sl_leveldb_table *table, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        table->finished = true;
        table->builder->Finish(); // Only our own writes can fail.
        table->write_pending();
        return table->get_status(err);
    });
}

void sl_leveldb_table_free(sl_leveldb_table *table)
{
    if (table && !table->finished)
        table->builder->Abandon();
    delete table;
}

sl_status sl_leveldb_write_metadata(const char *directory, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        overlay_env view(directory);
        SL_TRY(check_status(leveldb::RepairDB(".", create_options(&view)), view.directory, err));
        for (const auto &file : view.written) {
            if (!file.second)
                continue;
            SL_TRY(sl_write_file((view.directory + "/" + file.first).c_str(), convert_to_bytes(*file.second),
                                 err));
        }
        return SL_OK;
    });
}

struct sl_leveldb {
    overlay_env view;
    std::unique_ptr<leveldb::DB> db;

    explicit sl_leveldb(const char *directory) : view(directory)
    {
    }
};

sl_status sl_leveldb_open(const char *directory, sl_leveldb **database, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        auto created = std::make_unique<sl_leveldb>(directory);
        leveldb::DB *db = nullptr;
        SL_TRY(check_status(leveldb::DB::Open(create_options(&created->view), ".", &db),
                            created->view.directory, err));
        created->db.reset(db);
        *database = created.release();
        return SL_OK;
    });
}

void sl_leveldb_close(sl_leveldb *database)
{
    delete database;
}

sl_status sl_leveldb_scan(sl_leveldb *database, sl_leveldb_visitor *visit, void *context, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        leveldb::ReadOptions options = create_read_options();
        options.fill_cache = false;
        std::unique_ptr<leveldb::Iterator> iterator(database->db->NewIterator(options));
        // The iterator skips a corrupt block, and reports it only in its status.
        for (iterator->SeekToFirst(); iterator->Valid() && iterator->status().ok(); iterator->Next())
            SL_TRY(
                visit(context, convert_to_bytes(iterator->key()), convert_to_bytes(iterator->value()), err));
        return check_status(iterator->status(), database->view.directory, err);
    });
}

sl_status sl_leveldb_get(sl_leveldb *database, sl_bytes key, sl_buffer *value, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        string result;
        SL_TRY(check_status(database->db->Get(create_read_options(), convert_to_slice(key), &result),
                            database->view.directory, err));
        value->size = 0;
        return sl_buffer_append(value, result.data(), result.size(), err);
    });
}

sl_status sl_leveldb_count_tables(sl_leveldb *database, int *count, sl_error *err)
{
    return catch_bad_alloc(err, [&] {
        *count = 0;
        string files;
        for (int level = 0;
             database->db->GetProperty("leveldb.num-files-at-level" + std::to_string(level), &files); level++)
            *count += std::stoi(files);
        return SL_OK;
    });
}
