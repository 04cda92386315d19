/* A stand-in for Keysight's wgfmu.dll, with the C prototypes of its manual.
 *
 * Each function writes its inputs as JSON and gives them to a host, which is the emulator. The host
 * answers with words: the return code, then each output, a list as its length and its items.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API __declspec(dllexport) int __stdcall

static const char *(*host)(const char *name, const char *inputs);
static char inputs[1 << 20], *end, *reply;

API standIn_setHost(const char *(*given)(const char *, const char *)) { host = given; return 0; }

static void put(char kind, const void *items, int n) {
    if (kind == 'i') end += sprintf(end, "%d,", ((const int *)items)[n]);
    if (kind == 'd') end += sprintf(end, "%.17e,", ((const double *)items)[n]);
    if (kind == 's') end += sprintf(end, "\"%s\",", ((const char *const *)items)[n]);
}

/* `kinds` has i, d or s for each input, or a capital for a list, whose length comes before it. */
static int ask(const char *name, const char *kinds, ...) {
    va_list given;
    va_start(given, kinds);
    *(end = inputs) = 0;
    for (; *kinds; kinds++) {
        if (*kinds == 'i') put('i', &(int){va_arg(given, int)}, 0);
        else if (*kinds == 'd') put('d', &(double){va_arg(given, double)}, 0);
        else if (*kinds == 's') put('s', &(const char *){va_arg(given, const char *)}, 0);
        else {
            int length = va_arg(given, int);
            const void *items = va_arg(given, const void *);
            *end++ = '[';
            for (int n = 0; n < length; n++) put(*kinds - 'A' + 'a', items, n);
            end -= length > 0;
            end += sprintf(end, "],");
        }
    }
    va_end(given);
    if (end > inputs) end[-1] = 0;
    return strtol(host(name, inputs), &reply, 10);
}

static int whole(void) { return strtol(reply, &reply, 10); }
static double real(void) { return strtod(reply, &reply); }

#define ASK(...) int code = ask(__func__, __VA_ARGS__); if (code) return code
#define PLAIN(name) API WGFMU_##name(void) { return ask(__func__, ""); }
#define SETTER(name) API WGFMU_##name(int channel, int value) { return ask(__func__, "ii", channel, value); }

PLAIN(closeSession) PLAIN(initialize) PLAIN(clear) PLAIN(update) PLAIN(execute) PLAIN(abort)
SETTER(setOperationMode) SETTER(setForceVoltageRange) SETTER(setMeasureMode)
SETTER(setMeasureVoltageRange) SETTER(setMeasureCurrentRange) SETTER(setMeasureEnabled)

API WGFMU_openSession(const char *address) { return ask(__func__, "s", address); }
API WGFMU_setTimeout(double seconds) { return ask(__func__, "d", seconds); }
API WGFMU_connect(int channel) { return ask(__func__, "i", channel); }
API WGFMU_createPattern(const char *name, double volts) { return ask(__func__, "sd", name, volts); }

API WGFMU_addVectors(const char *pattern, double *times, double *volts, int size) {
    return ask(__func__, "sDDi", pattern, size, times, size, volts, size);
}

API WGFMU_setMeasureEvent(const char *pattern, const char *event, double time, int points,
                          double interval, double average, int data) {
    return ask(__func__, "ssdiddi", pattern, event, time, points, interval, average, data);
}

API WGFMU_setRangeEvent(const char *pattern, const char *event, double time, int range) {
    return ask(__func__, "ssdi", pattern, event, time, range);
}

API WGFMU_addSequences(int channel, const char **patterns, double *counts, int size) {
    return ask(__func__, "iSDi", channel, size, patterns, size, counts, size);
}

API WGFMU_getChannelIdSize(int *size) { ASK(""); *size = whole(); return 0; }
API WGFMU_getErrorSize(int *size) { ASK(""); *size = whole(); return 0; }
API WGFMU_getOperationMode(int channel, int *mode) { ASK("i", channel); *mode = whole(); return 0; }

API WGFMU_getChannelIds(int *ids, int *size) {
    ASK("i", *size);
    *size = whole();
    for (int n = 0; n < *size; n++) ids[n] = whole();
    return 0;
}

API WGFMU_getError(char *text, int *size) {
    ASK("i", *size);
    *size = snprintf(text, *size + 1, "%s", reply + 1);
    return 0;
}

API WGFMU_getStatus(int *status, double *elapsed, double *total) {
    ASK("");
    *status = whole(), *elapsed = real(), *total = real();
    return 0;
}

API WGFMU_getMeasureValueSize(int channel, int *measured, int *total) {
    ASK("i", channel);
    *measured = whole(), *total = whole();
    return 0;
}

API WGFMU_getMeasureValues(int channel, int offset, int *size, double *times, double *values) {
    ASK("iii", channel, offset, *size);
    *size = whole();
    for (int n = 0; n < *size; n++) times[n] = real();
    for (int n = 0, count = whole(); n < count; n++) values[n] = real();
    return 0;
}
