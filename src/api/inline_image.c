#include "api/inline_image.h"

#include "base/base64.h"
#include "base/memory.h"

static bool refuse_reference(const char *what, struct error *error) {
    return fail(error, ERROR_INVALID,
                "the image is %s, and this server fetches no URL and opens no file: send the image itself, in base64",
                what);
}

// As in llama-server, a string without a scheme is the base64 itself.
static bool code_in_url(struct text url, struct text *code, struct error *error) {
    enum { HEAD_BYTES = 256 }; // of a data URL, before its comma
    struct text head = text_slice(url, 0, MIN(url.size, HEAD_BYTES));
    *code = url;
    if (!text_starts_with(url, TEXT("data:"))) {
        bool has_scheme = text_find(head, TEXT(":"), 0) != TEXT_NOT_FOUND;
        bool has_extension = text_find(head, TEXT("."), 0) != TEXT_NOT_FOUND;
        return !(has_scheme || has_extension) || refuse_reference("a URL or a path", error);
    }
    size_t end = text_find(head, TEXT(";base64,"), 0);
    if (end == TEXT_NOT_FOUND)
        return fail(error, ERROR_INVALID, "the image's data URL must start with data:TYPE;base64,");
    *code = text_slice(url, end + TEXT(";base64,").size, url.size);
    return true;
}

static bool find_code(const json_t *part, struct text *code, struct error *error) {
    const json_t *source = field(part, "source");
    if (field(part, "file_id") || field_is(source, "type", "file"))
        return refuse_reference("a file id", error);
    if (field_is(source, "type", "url"))
        return code_in_url(wire_text(field(source, "url")), code, error);
    if (field_is(part, "type", "image"))
        return field_required(part, "source", error) &&
               ((field_required(source, "data", error) && field_text(source, "data", code, error)) ||
                fail_within(error, "source"));
    const json_t *url = field(part, "image_url");
    url = json_is_object(url) ? field(url, "url") : url;
    if (!json_is_string(url))
        return fail(error, ERROR_INVALID, "image_url must be a data URL, or an object with one as its url");
    return code_in_url(wire_text(url), code, error);
}

static bool check_totals(const struct images *images, struct error *error) {
    if (images->count > MAX_IMAGES)
        return fail(error, ERROR_INVALID, "a request may hold at most %d images", MAX_IMAGES);
    double megapixels = 0;
    for (int i = 0; i < images->count; i++)
        megapixels += 1e-6 * images->items[i].header.width * images->items[i].header.height;
    return megapixels <= MAX_REQUEST_MEGAPIXELS ||
           fail(error, ERROR_INVALID, "the images of a request may have at most %d megapixels in all",
                MAX_REQUEST_MEGAPIXELS);
}

const struct image *inline_image_read(struct images *images, const json_t *part, struct error *error) {
    struct text code = TEXT("");
    if (!find_code(part, &code, error))
        return NULL;
    struct buffer file = {0};
    const struct image *image = NULL;
    if (code.size / 4 * 3 > (size_t)MAX_IMAGE_MIB << 20)
        fail(error, ERROR_INVALID, "the image is too large: its file may have at most %d MiB", MAX_IMAGE_MIB);
    else if (!base64_decode(code, &file))
        fail(error, ERROR_INVALID, "the image is not valid base64");
    else
        image = images_add(images, buffer_text(&file), error);
    buffer_free(&file);
    return image && check_totals(images, error) ? image : NULL;
}

bool inline_images_lay_out(struct images *images, struct projector *projector, struct error *error) {
    for (int i = 0; i < images->count; i++)
        if (!projector_lay_out(projector, &images->items[i], error))
            return fail_within(error, "image %d of the request", i + 1);
    return true;
}

bool inline_images_check(const struct job *job, struct projector *projector, struct error *error) {
    if (job->images->count == 0)
        return true;
    int end = cells_whole(job->prompt, job->stored_resume);
    for (int at; (at = cells_next(job->prompt, end, job->prompt_count)) < job->prompt_count;) {
        end = cells_end(job->prompt, at, job->prompt_count);
        const struct image *image = images_find_tile(job->images, job->prompt + at).image;
        if (!projector_check(projector, &job->tenant, image, error))
            return fail_within(error, "image %d of the request", (int)(image - job->images->items) + 1);
    }
    return true;
}
