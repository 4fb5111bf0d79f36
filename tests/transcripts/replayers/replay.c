// Hosts the C library for the transcripts. player/embedded.py has the protocol.

#define _POSIX_C_SOURCE 200809L

#include <callward.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static callward_guard *guard;
static callward_session *session;
static callward_text *error;
static bool approves;

static callward_bytes take_word(callward_bytes *line) {
    const char *space = memchr(line->data, ' ', line->length);
    callward_bytes word = {line->data, (size_t)(space - line->data)};
    *line = (callward_bytes){space + 1, line->length - word.length - 1};
    return word;
}

static bool is(callward_bytes word, const char *text) {
    return word.length == strlen(text) && memcmp(word.data, text, word.length) == 0;
}

static callward_status obey(callward_bytes rest, callward_step **step) {
    callward_bytes verb = take_word(&rest);
    callward_responder added;
    if (is(verb, "approver")) {
        approves = true;
        return CALLWARD_OK;
    }
    if (is(verb, "guard")) return callward_guard_new(rest, &guard, &error);
    if (is(verb, "hook")) return callward_guard_add_hook(guard, rest, &added, &error);
    if (is(verb, "tool")) return callward_guard_add_tool(guard, rest, 60000, &added, &error);
    if (is(verb, "session")) {
        callward_session_options options = {.server = take_word(&rest), .host_approves = approves};
        options.principal = rest;
        return callward_session_new(guard, &options, &session, &error);
    }
    if (is(verb, "resume")) {
        uint64_t ticket = strtoull(take_word(&rest).data, NULL, 10);
        return callward_session_resume(session, ticket, rest, CALLWARD_NOW, step, &error);
    }
    if (is(verb, "expire")) return callward_session_expire(session, CALLWARD_NOW, step, &error);
    if (is(verb, "close")) return callward_session_close(session, CALLWARD_NOW, step, &error);
    callward_side from = is(verb, "client") ? CALLWARD_CLIENT : CALLWARD_SERVER;
    return callward_session_inspect(session, from, rest, CALLWARD_NOW, step, &error);
}

static void say(const char *word, callward_bytes text) {
    printf("%s ", word);
    fwrite(text.data, 1, text.length, stdout);
    putchar('\n');
}

static void report(const callward_step *step) {
    static const char *const VERDICTS[] = {
        [CALLWARD_IDLE] = "idle", [CALLWARD_PASS] = "pass",       [CALLWARD_CHANGED] = "changed",
        [CALLWARD_HELD] = "held", [CALLWARD_DROPPED] = "dropped", [CALLWARD_REFUSED] = "refused",
    };
    static const char *const ROLES[] = {
        [CALLWARD_HOOK] = "hook", [CALLWARD_TOOL] = "tool", [CALLWARD_PERSON] = "person"};
    callward_outgoing out;
    callward_ask ask;
    callward_event event;
    uint64_t ticket;
    for (size_t i = 0; callward_step_outgoing(step, i, &out); i++) {
        say(out.to == CALLWARD_CLIENT ? "client" : "server", out.message);
    }
    for (size_t i = 0; callward_step_ask(step, i, &ask); i++) {
        const char *role = ROLES[ask.responder.role];
        printf("ask %" PRIu64 " %s %zu", ask.ticket, role, ask.responder.index);
        say("", ask.question);
    }
    for (size_t i = 0; callward_step_withdrawn(step, i, &ticket); i++) {
        printf("withdrawn %" PRIu64 "\n", ticket);
    }
    for (size_t i = 0; callward_step_event(step, i, &event); i++) say("log", event.message);
    say("done", callward_str(VERDICTS[callward_step_verdict(step)]));
    fflush(stdout);
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        callward_step *step = NULL;
        if (obey((callward_bytes){line, (size_t)length - 1}, &step) != CALLWARD_OK) {
            fprintf(stderr, "%s\n", callward_text_bytes(error).data);
            return 1;
        }
        report(step);
        callward_step_free(step);
    }
    free(line);
    callward_session_free(session);
    callward_guard_free(guard);
    return 0;
}
