/* Records a training process's steps for steptrace. Link with -lsteptrace.
 *
 *   steptrace_name forward = steptrace_intern("forward", STEPTRACE_FORWARD);
 *   for (int64_t n = 0; n < steps; ++n) {
 *     steptrace_step_begin(n);
 *     steptrace_begin(forward);
 *     ...
 *     steptrace_end(forward);
 *     steptrace_step_end();
 *   }
 *
 * No call fails, changes errno or waits for an agent. Events wait in 16 MiB of shared memory until
 * an agent takes them, and are dropped and counted when that is full. Any thread may call, but no
 * signal handler. A forked child that records is a process of its own, and names stay valid in it.
 */
#ifndef STEPTRACE_H_
#define STEPTRACE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the spans with some name are. */
enum steptrace_kind {
  STEPTRACE_OTHER = 0,
  /* Waiting for data. */
  STEPTRACE_INPUT = 1,
  STEPTRACE_FORWARD = 2,
  STEPTRACE_BACKWARD = 3,
  STEPTRACE_OPTIMIZER = 4,
  /* The time in these two is left out of trends. */
  STEPTRACE_CHECKPOINT = 5,
  STEPTRACE_EVALUATION = 6,
  STEPTRACE_GC = 7,
  /* A collective that is over when its span ends. Name it by its kind: "allreduce". */
  STEPTRACE_COLLECTIVE = 8,
  /* A call that only enqueues one. */
  STEPTRACE_COLLECTIVE_CALL = 9
};

typedef uint32_t steptrace_name;

/* Stands for a step's number that follows the last, or for a figure that is not known. */
#define STEPTRACE_NONE INT64_MIN
/* Stands for the host where a GPU's index is asked for. */
#define STEPTRACE_HOST (-1)

/* The same text and kind always give the same name. Text past 16 KiB is cut. There is room for
 * 49,152 names in 8 MiB, and later ones all read "(unnamed)". */
steptrace_name steptrace_intern(const char* text, enum steptrace_kind kind);

/* Unix time in nanoseconds, from a clock that never jumps. */
int64_t steptrace_now(void);

/* Steps. Mark them from one thread at a time. Beginning one ends any that is open. */
void steptrace_step_begin(int64_t number);
void steptrace_step_end(void);
/* Ends a step that a failure cut short, which then stays out of statistics. */
void steptrace_step_fail(void);
/* Forgets that a step was begun. */
void steptrace_step_cancel(void);
/* A step with its own times. They must come in order, and not overlap. */
void steptrace_step(int64_t number, int64_t start_ns, int64_t end_ns);
/* Ends a step and begins the next. With none open, the step began at `first_start_ns`. */
void steptrace_step_mark(int64_t first_start_ns);
/* For framework hooks: ends the open step at `time_ns`, if there is one, and begins another there.
 * It does nothing once the program has marked a step itself. */
void steptrace_step_infer(int64_t time_ns);
/* Numbers the open step, or else the next. Steps count from 1 without it. */
void steptrace_set_step(int64_t number);

/* Spans. `end` closes the calling thread's latest open span with that name. 64 may be open. */
void steptrace_begin(steptrace_name name);
void steptrace_end(steptrace_name name);
/* A span with its own times, for code that moves between threads, as goroutines do. */
void steptrace_span(steptrace_name name, int64_t start_ns, int64_t end_ns);
/* Begins a span whose name is of a collective kind. `sequence` counts the group's collectives. */
void steptrace_collective_begin(steptrace_name name, steptrace_name group, int64_t sequence,
                                int64_t bytes);

/* A step keeps the last of each value, such as the loss, and the sum of each count, such as tokens.
 * One that comes after a step's end, and before the next step or its input, forward or backward
 * span begins, is that step's if it has none of that name. */
void steptrace_value(steptrace_name name, double value);
void steptrace_count(steptrace_name name, double amount);

/* A device's memory level, which holds until the next. */
void steptrace_memory(int32_t gpu, int64_t allocated_bytes, int64_t reserved_bytes);

/* Describes a GPU by its index in this process. Its UUID is as NVML has it: "GPU-…". Where CUPTI
 * traces the process, this is done already. */
void steptrace_gpu(int32_t gpu, const char* uuid, const char* model, int64_t memory_bytes);
/* Gives up CUPTI for good. Call it before starting another profiler. */
void steptrace_yield_gpus(void);

/* Describes the process. It can have 256 tags, and a later value replaces an earlier. */
void steptrace_tag(const char* key, const char* value);
/* Says where the program is, for when it stalls: a line for each frame, innermost first. */
void steptrace_stack(const char* text);
/* Overrides the launcher's rank. Call it before the first step ends. */
void steptrace_set_rank(int32_t rank, int32_t world_size);

/* Says that the process is about to end, and why if it failed. `reason` may be null. exit() does
 * this by itself; a process that ends in any other way without it is reported as having died. */
void steptrace_exiting(int code, const char* reason);

#ifdef __cplusplus
}
#endif

#endif
