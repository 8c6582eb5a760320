// What drafts ask of the model's parameters and of the drafter's, and whether the two go together. For engine/ only.
#pragma once

#include "engine/engine.h"
#include "engine/model.h"
#include "engine/params.h"

// The lengths that the options give; the rest is zero.
struct draft_limits draft_limits_of(const struct draft_options *options, enum drafter_kind kind);

// The most rows of logits that one call may ask for.
int draft_outputs(const struct draft_limits *limits, int slots);

// The drafter's options in the place of the model's.
struct engine_options drafter_options(const struct engine_options *options, enum drafter_kind kind);

// Tells what the drafter's file holds, or says why it cannot draft for the model as asked.
bool drafter_classify(const struct draft_options *options, const struct model_file *model,
                      const struct model_file *drafter, enum drafter_kind *kind, struct error *error);

// Before fitting: what the drafter changes in both sets of parameters.
void params_for_drafter(struct params *model, struct params *drafter, const struct draft_options *options,
                        enum drafter_kind kind);

// After fitting, so that checking drafts takes no context and no layer from a GPU.
void params_for_checking(struct params *model, const struct draft_options *options, enum drafter_kind kind);

// Whether the loaded drafter reads the model's tokens and hidden rows.
bool drafter_suits(const struct llama_model *model, const struct llama_model *drafter, enum drafter_kind kind,
                   struct error *error);
