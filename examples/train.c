/* cc examples/train.c -Iagent/probe -Lbuild/release/lib -lsteptrace -o train
 * LD_LIBRARY_PATH=build/release/lib steptrace run -- ./train */
#include <steptrace.h>
#include <unistd.h>

int main(void) {
  const steptrace_name load = steptrace_intern("load", STEPTRACE_INPUT);
  const steptrace_name forward = steptrace_intern("forward", STEPTRACE_FORWARD);
  const steptrace_name loss = steptrace_intern("loss", STEPTRACE_OTHER);
  const steptrace_name tokens = steptrace_intern("tokens", STEPTRACE_OTHER);
  steptrace_tag("model", "tiny");
  for (int64_t step = 1; step <= 20; ++step) {
    steptrace_step_begin(step);
    steptrace_begin(load);
    usleep(1000);
    steptrace_end(load);
    steptrace_begin(forward);
    usleep(9000);
    steptrace_end(forward);
    steptrace_memory(STEPTRACE_HOST, step << 20, STEPTRACE_NONE);
    steptrace_value(loss, 1.0 / (double)step);
    steptrace_count(tokens, 4096);
    steptrace_step_end();
  }
  return 0;
}
