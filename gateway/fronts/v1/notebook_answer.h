#pragma once

#include "gateway/fronts/v1/front.h"
#include "sessions/notebook/public.h"

enum notebook_form {
    NOTEBOOK_AS_FILE,  /* .ipynb */
    NOTEBOOK_AS_CELLS, /* {cells} */
    NOTEBOOK_AS_PAGE,  /* {cells, next} */
    NOTEBOOK_AS_CELL,  /* one cell by itself */
};

/* Answers with what `reader` gives, and frees it. A long answer is made over many turns of the
 * loop, no faster than the client takes it. */
void notebook_answer(const struct v1 *v1, struct http_request *request, int status,
                     struct notebook_reader *reader, enum notebook_form form);

/* The same for a session's whole notebook, as a file that also records its packages' versions. */
bool notebook_answer_file(const struct v1 *v1, struct http_request *request,
                          const struct record *record, struct error *err);
