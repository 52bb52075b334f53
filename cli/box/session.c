#include "cli/box/session.h"

#include "base/log.h"
#include "base/text.h"
#include "bench/run/template_parts.h"
#include "cli/box/result.h"
#include "cli/client/jobs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOW_START_SECONDS = 5 };
#define HOST_IS_BUSY                                                                               \
    "the host is busy.\n`boxfleet ps` lists the boxes that it may be waiting for.\n"

struct bf_template *bf_box_session_template(struct bf_box_session *session)
{
    struct bf_submission *submission = &session->submission;
    bf_jobs_begin(submission, "box");
    return BF_APPEND(submission->templates, submission->template_count);
}

static struct bf_step *attached_step(const struct bf_box_session *session)
{
    struct bf_step *step = session->submission.templates[0].steps;
    while (!step->attach)
        step++;
    return step;
}

static int submit(struct bf_box_session *session, const char *about, struct bf_err *err)
{
    struct bf_step *step = attached_step(session);
    step->terminal = session->console.terminal;
    if (step->terminal)
        bf_map_set(&step->env, "TERM", bf_console_term());
    struct bf_submission *submission = &session->submission;
    struct bf_job *job = BF_APPEND(submission->jobs, submission->job_count);
    *job = (struct bf_job){.id = bf_strdup(submission->group), .ends = BF_ENDS_WITH_CLIENT};
    bf_map_set(&job->tag, "about", about);
    if (session->base != NULL)
        bf_map_set(&job->tag, BF_BOX_BASE, session->base);
    for (size_t i = 0; i < submission->meter_count; i++)
        bf_strings_add(&job->meters, submission->meters[i].name);
    session->submitted = bf_jobs_submit(session->client, submission, err) == 0;
    return session->submitted ? 0 : -1;
}

static void say(const char *text)
{
    ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
    (void)ignored;
}

static void on_slow_start(int number BF_UNUSED)
{
    say("Waiting for the box: its image or project is being fetched, or " HOST_IS_BUSY);
}

static void on_slow_build(int number BF_UNUSED)
{
    say("Waiting for the box: its image is being built, as for --setup, or " HOST_IS_BUSY);
}

static void on_late_interrupt(int number BF_UNUSED)
{
    say("\nCollecting what the box changed; after another Ctrl-C, `boxfleet ls` will show it\n");
}

static void handle_once(int number, void (*handler)(int))
{
    sigaction(number,
              &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_RESTART},
              NULL);
}

static int conclude(const struct bf_box_session *session, struct bf_err *err)
{
    const struct bf_result *result = &session->result;
    if (result->fault.kind != BF_FAULT_NONE)
        return bf_fail(
            err, BF_EFAILED, "the box failed (%s): %s", bf_fault_names[result->fault.kind],
            result->fault.evidence != NULL ? result->fault.evidence : "no details are available");
    const struct bf_step_result *step = bf_result_step(result, attached_step(session)->name);
    if (step != NULL)
        return bf_console_exit_code(&session->console,
                                    &(struct bf_stream_end){.end = step->end,
                                                            .exit_code = step->exit_code,
                                                            .seconds = step->seconds,
                                                            .detail = step->detail});
    if (result->step_count == 0)
        return bf_fail(err, BF_EFAILED, "the box ended before its first step");
    step = &result->steps[result->step_count - 1];
    bf_jobs_show_output(session->client, result, step->name);
    return bf_fail(err, BF_EFAILED, "the box could not be set up: its step \"%s\" failed%s%s",
                   step->name, step->detail != NULL ? ": " : "",
                   step->detail != NULL ? step->detail : "");
}

int bf_box_session_run(struct bf_box_session *session, const char *about, struct bf_err *err)
{
    if (submit(session, about, err) < 0)
        return -1;
    struct bf_stream_request request = {.kind = BF_STREAM_ATTACH};
    bf_console_describe(&session->console, &request);
    BF_JSON *json = bf_record_json(&bf_stream_request_shape, &request);
    bool builds = session->submission.templates[0].image.context != NULL;
    handle_once(SIGALRM, builds ? on_slow_build : on_slow_start);
    alarm(SLOW_START_SECONDS);
    /* The job ends when this closes, so it stays open until the result is there. */
    BF_CLOSE int stream = bf_client_stream(session->client, session->submission.group, json, err);
    int attached = stream < 0 ? -1 : bf_console_run(&session->console, stream, NULL, err);
    alarm(0);
    session->stays = session->base != NULL && session->console.started;
    if (attached < 0 && (err->code == EINTR || (stream < 0 && err->code != BF_EGONE)))
        return -1;
    if (attached < 0) { /* the result says why */
        bf_drop_fd(&stream);
        stream = -1;
    }
    handle_once(SIGINT, on_late_interrupt);
    int outcome = bf_box_result_await(session->client, session->submission.group, &session->result,
                                      NULL, err);
    session->stays &= outcome < 0 || bf_box_result_has_patch(&session->result);
    signal(SIGINT, SIG_DFL);
    return outcome < 0 ? -1 : conclude(session, err);
}

void bf_box_session_free(struct bf_box_session *session)
{
    if (session->submitted && !session->stays)
        bf_jobs_remove(session->client, session->submission.group);
    free(session->base);
    bf_record_free(&bf_submission_shape, &session->submission);
    bf_record_free(&bf_result_shape, &session->result);
}
