// A model's vision encoder (an mmproj file, on libmtmd): it says which tokens stand for an image, and turns the image
// into the rows that the model reads in their place.
#pragma once

#include "base/tenant.h"
#include "engine/image.h"

struct engine;
struct engine_options;
struct model;
struct projector;

struct projector_facts {
    const char *path;
    int most_cells;   // of a large image
    size_t row_bytes; // of the embedding of one cell
    bool causal;      // if not, an image's cells see one another, and must be read in one call
};

// Borrows its arguments, which must outlive it.
struct projector *projector_open(const struct model *model, const struct engine *engine,
                                 const struct engine_options *options, struct error *error);
void projector_close(struct projector *projector); // accepts NULL
const struct projector_facts *projector_facts(const struct projector *projector);

// Gives the image its tokens, from its header alone. From any thread.
bool projector_lay_out(struct projector *projector, struct image *image, struct error *error);

// Decodes the file to see that it is whole, unless the tenant has lately sent it. From any thread.
bool projector_check(struct projector *projector, const struct tenant *tenant, const struct image *image,
                     struct error *error);

// A new blob with a row for each cell of the tile. It reads only the image's file and header. One thread at a time.
struct blob *projector_encode(struct projector *projector, struct tile tile, struct error *error);
