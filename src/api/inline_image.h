// The images of a request: read from a part of a message in any dialect's spelling, and made ready for the model.
// Only images that the request itself holds are read. No URL is fetched and no path is opened.
#pragma once

#include "api/request.h"

enum {
    MAX_IMAGES = 1000, // different ones in a request
    MAX_IMAGE_MIB = 24,
    MAX_REQUEST_MEGAPIXELS = 2000, // of all its images, each of which may have to be decoded
};

// Adds the image of a part of type image_url, input_image or image. The result lives until the next call.
const struct image *inline_image_read(struct images *images, const json_t *part, struct error *error);

// Gives every image its tokens. `projector` may be NULL if there is no image.
bool inline_images_lay_out(struct images *images, struct projector *projector, struct error *error);

// Fails if a file is broken. It passes over those that the store has the state of, so the job must have been prepared.
bool inline_images_check(const struct job *job, struct projector *projector, struct error *error);
