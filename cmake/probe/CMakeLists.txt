# Configures only the engine, so that a failure here can be nothing but the engine's.
cmake_minimum_required(VERSION 3.18)
project(engine_probe LANGUAGES C)
include(../Engine.cmake)
