/* The C host of `matrix.py`, which describes what a host does. */

#include <assert.h>
#include <stdio.h>
#include <time.h>

#include "callward.h"

enum { MOST_MESSAGES = 1024 };

static void play(callward_session *session, const callward_bytes *messages, size_t count) {
    for (size_t place = 0; place < count; place++) {
        callward_step *step = NULL;
        callward_side from = place % 2 ? CALLWARD_SERVER : CALLWARD_CLIENT;
        callward_session_inspect(session, from, messages[place], CALLWARD_NOW, &step, NULL);
        callward_verdict verdict = callward_step_verdict(step);
        assert(verdict == CALLWARD_PASS || verdict == CALLWARD_CHANGED);
        callward_step_free(step);
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    assert(count == 3);
    callward_guard *guard = NULL;
    callward_session *session = NULL;
    callward_session_options options = {.server = callward_str("bench")};
    callward_guard_new(callward_str(arguments[1]), &guard, NULL);
    callward_session_new(guard, &options, &session, NULL);
    FILE *file = fopen(arguments[2], "r");
    assert(session && file);

    static callward_bytes messages[MOST_MESSAGES];
    size_t read = 0, room = 0;
    for (char *line = NULL; read < MOST_MESSAGES && getline(&line, &room, file) > 0; line = NULL) {
        messages[read++] = (callward_bytes){line, strcspn(line, "\n")};
    }
    play(session, messages, 2);
    while (getchar() != EOF) {
        double started = seconds();
        play(session, messages + 2, read - 2);
        printf("%.9f\n", seconds() - started);
        fflush(stdout);
    }
    callward_session_free(session);
    callward_guard_free(guard);
}
