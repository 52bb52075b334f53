/* What the audit needs to know of a project's own files. Paths are relative to the project. */
#pragma once

#include "base/strings.h"

struct bf_survey {
    struct bf_strings paths; /* of all files and folders, the shallowest first */
    struct bf_strings secrets;
    struct bf_strings instructions;
    size_t test_count;
    const char *first_test;
    bool is_partial; /* the project is too large to be searched whole */

    /* From bf_survey_read_instructions. */
    bool has_instructions; /* at its top, and not empty */
    struct bf_strings instruction_evidence;
};

#define BF_SURVEY BF_AUTO(bf_survey_free) struct bf_survey

/* Follows no symlink, and passes over git's, dependencies' and caches' folders. */
void bf_survey_take(const char *project, struct bf_survey *survey, struct bf_strings *warnings);
void bf_survey_read_instructions(const char *project, struct bf_survey *survey,
                                 struct bf_strings *warnings);
void bf_survey_free(struct bf_survey *survey);
