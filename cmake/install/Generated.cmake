# Run at install time: has the program write its man page and completions from its table of flags.

function(install_generated kind folder name)
  execute_process(COMMAND "${program}" generate ${kind} OUTPUT_VARIABLE text RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "`${program} generate ${kind}` failed: ${failed}")
  endif()
  file(WRITE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/${folder}/${name}" "${text}")
endfunction()

install_generated(man man/man1 reprise.1)
install_generated(bash bash-completion/completions reprise)
install_generated(fish fish/vendor_completions.d reprise.fish)
if(CMAKE_INSTALL_PREFIX MATCHES "/usr$") # Debian's zsh reads site-functions only under /usr/local
  install_generated(zsh zsh/vendor-completions _reprise)
else()
  install_generated(zsh zsh/site-functions _reprise)
endif()
