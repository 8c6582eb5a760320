install(TARGETS reprise)
