# What the engine must have, and what differs between its versions. Answers are cached by the library's hash.

include(CheckCSourceCompiles)
include(CheckCSourceRuns)

# Sets `result` to whether C `statements` compile and link (`check` is "compiles"), or also run ("runs").
function(engine_check check result statements)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_FLAGS "-Werror=implicit-function-declaration -Werror=int-conversion")
  set(CMAKE_REQUIRED_INCLUDES "${engine_include}")
  set(CMAKE_REQUIRED_LIBRARIES ${engine_libraries})
  set(CMAKE_REQUIRED_LINK_OPTIONS ${engine_link_options})
  string(SHA1 key "${llama_library} ${engine_sha256} ${check} ${statements}")
  set(source "#include <mtmd-helper.h>\nint main(int argc, char **argv) {\nif (argc > 1) {\n${statements};\n}\nreturn 0;\n}")
  # The statements sit behind a condition that is never true: running shows only that the libraries load.
  if(check STREQUAL "runs")
    check_c_source_runs("${source}" engine_check_${key})
  else()
    check_c_source_compiles("${source}" engine_check_${key})
  endif()
  if(engine_check_${key})
    set(${result} 1 PARENT_SCOPE)
  else()
    set(${result} 0 PARENT_SCOPE)
  endif()
endfunction()

# Defines `name` as 1 if `statements` compile against the engine, else as 0.
function(engine_probe name statements)
  engine_check(compiles found "${statements}")
  target_compile_definitions(llama_engine INTERFACE ${name}=${found})
endfunction()

engine_check(runs usable [[
  struct llama_context_params params = llama_context_default_params();
  params.kv_unified = params.swa_full = params.n_rs_seq = params.flash_attn_type = 0;
  llama_state_seq_get_data_ext(0, 0, 0, 0, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY);
  llama_memory_seq_cp(llama_get_memory(0), 0, 0, 0, 0);
  llama_decode(0, llama_batch_init(llama_model_is_hybrid(0), llama_model_n_swa(0), 0));
  ggml_backend_load_all_from_path(0)]])
if(NOT usable)
  message(FATAL_ERROR "Unusable engine: it is too old (b9222 and 0.7.0 work), or does not load on this machine.")
endif()

engine_probe(ENGINE_HAS_LOAD_MODE "(void)llama_model_default_params().load_mode")
engine_probe(ENGINE_HAS_VERSION "llama_version()")
engine_probe(ENGINE_PENALTIES_TAKE_VOCAB "llama_sampler_init_penalties(0, 0, 0, 0, 0)")
engine_probe(ENGINE_DRY_TAKES_CONTEXT "llama_sampler_init_dry(0, 0, 0, 0, 0, 0, 0, 0)")
engine_probe(ENGINE_HAS_OUTPUTS_MAX "(void)llama_context_default_params().n_outputs_max")
engine_probe(ENGINE_HAS_LOAD_MTP "(void)llama_model_default_params().load_mtp")
engine_probe(ENGINE_HAS_OTHER_CONTEXT "(void)llama_context_default_params().ctx_other")
engine_probe(ENGINE_PROJECTOR_TAKES_DEVICE "(void)mtmd_context_params_default().device")
engine_probe(ENGINE_IMAGE_TEXT_HAS_LENGTH "(void)(mtmd_input_text){0}.text_len")
engine_probe(ENGINE_HAS_PLACEHOLDER_IMAGES "(void)sizeof(struct mtmd_helper_bitmap_wrapper)")
