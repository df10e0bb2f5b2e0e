# A project of its own: see docs/guides/soc.md.
cmake_minimum_required(VERSION 3.25)
project(soc LANGUAGES CXX)

find_package(tpusim REQUIRED)

add_executable(soc Soc.cpp)
target_link_libraries(soc PRIVATE tpusim::accelerator)
