// Guards one exchange. A real host writes to its client and server where this prints.

#include <callward.h>
#include <stdio.h>
#include <stdlib.h>

static callward_text *error;

static void check(callward_status status) {
    if (status != CALLWARD_OK) {
        fprintf(stderr, "callward: %s\n", callward_text_bytes(error).data);
        exit(1);
    }
}

static void carry_out(callward_step *step) {
    callward_outgoing out;
    for (size_t i = 0; callward_step_outgoing(step, i, &out); i++) {
        const char *side = out.to == CALLWARD_CLIENT ? "client" : "server";
        printf("to the %s: %.*s\n", side, (int)out.message.length, out.message.data);
    }
    callward_step_free(step);
}

static void receive(callward_session *session, callward_side from, const char *json) {
    callward_step *step;
    check(callward_session_inspect(session, from, callward_str(json), CALLWARD_NOW, &step, &error));
    carry_out(step);
}

int main(void) {
    const char *config = "{state: 'memory', policy: {rules: [{match: 'rm', action: 'deny'}]}}";
    callward_session_options options = {.server = callward_str("files")};
    callward_guard *guard;
    callward_session *session;
    callward_step *last;
    check(callward_guard_new(callward_str(config), &guard, &error));
    check(callward_session_new(guard, &options, &session, &error));

    receive(session, CALLWARD_CLIENT,
            "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"resources/read\","
            "\"params\":{\"uri\":\"file:///billing.txt\"}}");
    receive(session, CALLWARD_SERVER,
            "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"contents\":["
            "{\"uri\":\"file:///billing.txt\",\"text\":\"Card: 4539 1488 0343 6467\"}]}}");
    receive(session, CALLWARD_CLIENT,
            "{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"tools/call\",\"params\":{\"name\":\"rm\"}}");

    check(callward_session_close(session, CALLWARD_NOW, &last, &error));
    carry_out(last);
    callward_session_free(session);
    callward_guard_free(guard);
    return 0;
}
