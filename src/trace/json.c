#include "trace/json.h"

#include "base/text.h"
#include "trace/log.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    FILE *out;
    uint64_t origin_ns;
    uint64_t id_limit;
    const hqi_trace_record **by_id; /* each track's latest name, and each recording */
    uint64_t arrows;
} writer;

static void write_string(FILE *out, const char *text) {
    fputc('"', out);
    while (*text) {
        const size_t length = hqi_utf8_length(text);
        if (length == 0)
            fputs("\\ufffd", out);
        else if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            fprintf(out, "\\u%04x", (unsigned)*text);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
    fputc('"', out);
}

/* In integers, since printf's decimal point depends on the locale. */
static void write_microseconds(FILE *out, const char *key, uint64_t ns) {
    fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000, ns % 1000);
}

static const hqi_trace_record *find(const writer *w, uint64_t id) {
    return id < w->id_limit ? w->by_id[id] : NULL;
}

/* Viewers treat process 0 specially, so the host's is numbered after all others. */
static uint64_t process_number(const writer *w, uint64_t id) {
    return id ? id : w->id_limit;
}

static void open_event(const writer *w, const char *phase, uint32_t track, uint64_t time_ns) {
    const hqi_trace_record *named = find(w, track);
    fprintf(w->out, ",\n{\"ph\":\"%s\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu32, phase,
            process_number(w, named ? named->entry.id : 0), track);
    write_microseconds(w->out, "ts", time_ns > w->origin_ns ? time_ns - w->origin_ns : 0);
}

static void write_process_name(const writer *w, uint64_t id, const char *name) {
    fprintf(w->out,
            "{\"ph\":\"M\",\"pid\":%" PRIu64 ",\"name\":\"process_name\",\"args\":{\"name\":",
            process_number(w, id));
    write_string(w->out, name);
    fputs("}}", w->out);
}

static void write_slice(const writer *w, hqi_trace_entry entry, const char *name,
                        const char *category) {
    open_event(w, "X", entry.track, entry.start_ns);
    write_microseconds(w->out, "dur",
                       entry.end_ns > entry.start_ns ? entry.end_ns - entry.start_ns : 0);
    fprintf(w->out, ",\"cat\":\"%s\",\"name\":", category);
    write_string(w->out, name);
    if (entry.kind == HQI_TRACE_FAILED)
        fputs(",\"cname\":\"terrible\",\"args\":{\"failed\":true}", w->out);
    fputc('}', w->out);
}

static void write_arrow_end(const writer *w, const char *phase, uint32_t track, uint64_t time_ns) {
    open_event(w, phase, track, time_ns);
    fprintf(w->out, ",\"cat\":\"flow\",\"name\":\"wait\",\"bp\":\"e\",\"id\":%" PRIu64 "}",
            w->arrows);
}

static void write_wait(writer *w, const hqi_trace_record *record) {
    hqi_trace_entry wait = record->entry;
    const hqi_trace_record *source = find(w, wait.id);
    /* A native wait is logged when it is issued, but takes effect when its recording completes. */
    if (source && wait.end_ns < source->entry.end_ns) {
        if (wait.start_ns == wait.end_ns)
            wait.start_ns = source->entry.end_ns;
        wait.end_ns = source->entry.end_ns;
    }
    write_slice(w, wait, record->name, "wait");
    if (source) {
        w->arrows++;
        write_arrow_end(w, "s", source->entry.track, source->entry.end_ns);
        /* Just inside the slice, or a viewer would bind the arrow to the one that follows. */
        const bool inside = wait.end_ns > wait.start_ns && wait.end_ns > source->entry.end_ns;
        write_arrow_end(w, "f", wait.track, wait.end_ns - inside);
    }
}

static void write_record(writer *w, const hqi_trace_record *record) {
    switch (record->entry.kind) {
    case HQI_TRACE_PROCESS:
        fputs(",\n", w->out);
        write_process_name(w, record->entry.track, record->name);
        break;
    case HQI_TRACE_TRACK:
        if (find(w, record->entry.track) != record)
            break;
        open_event(w, "M", record->entry.track, 0);
        fputs(",\"name\":\"thread_name\",\"args\":{\"name\":", w->out);
        write_string(w->out, record->name);
        fputs("}}", w->out);
        break;
    case HQI_TRACE_WORK:
        write_slice(w, record->entry, record->name, "work");
        break;
    case HQI_TRACE_FAILED:
        write_slice(w, record->entry, record->name, "failed");
        break;
    case HQI_TRACE_RECORDING:
        write_slice(w, record->entry, record->name, "record");
        break;
    case HQI_TRACE_WAIT:
        write_wait(w, record);
        break;
    }
}

/* Finds the largest id that a record defines, and with `by_id` in place fills that in. */
static uint64_t index_records(const writer *w) {
    uint64_t largest = 0;
    hqi_trace_cursor cursor = {0};
    for (const hqi_trace_record *record; (record = hqi_trace_log_next(&cursor));) {
        const hqi_trace_entry *entry = &record->entry;
        if (entry->kind != HQI_TRACE_TRACK && entry->kind != HQI_TRACE_RECORDING &&
            entry->kind != HQI_TRACE_PROCESS)
            continue;
        const uint64_t id = entry->kind == HQI_TRACE_RECORDING ? entry->id : entry->track;
        const hqi_trace_record *earlier = find(w, id);
        if (id < w->id_limit && (!earlier || earlier->entry.start_ns <= entry->start_ns))
            w->by_id[id] = record;
        largest = id > largest ? id : largest;
    }
    return largest;
}

bool hqi_trace_write_json(FILE *out, uint64_t origin_ns) {
    writer w = {.out = out, .origin_ns = origin_ns};
    w.id_limit = index_records(&w) + 1;
    w.by_id = calloc((size_t)hqi_min(w.id_limit, SIZE_MAX), sizeof(const hqi_trace_record *));
    if (!w.by_id)
        return false;
    index_records(&w);

    fputs("{\"traceEvents\":[\n", out);
    const uint64_t dropped = hqi_trace_log_dropped();
    write_process_name(
        &w, 0, dropped ? hqi_format("host (%" PRIu64 " records dropped)", dropped).text : "host");
    hqi_trace_cursor cursor = {0};
    for (const hqi_trace_record *record; (record = hqi_trace_log_next(&cursor));)
        write_record(&w, record);
    fprintf(out,
            "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"dropped_records\":%" PRIu64 "}}\n",
            dropped);
    free(w.by_id);
    return true;
}
