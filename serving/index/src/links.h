// See links.rs.
#pragma once

#include <cstdint>
#include <memory>

#include "rust/cxx.h"

namespace anser {

struct Guide;
struct Reached;

class Links {
  public:
    explicit Links(std::size_t connectivity);
    ~Links();

    void link(std::uint32_t node, std::size_t expansion, Guide const& guide);
    rust::Vec<Reached> walk(std::size_t count, Guide const& guide) const;

  private:
    struct Library;
    std::unique_ptr<Library> library;
};

std::unique_ptr<Links> new_links(std::size_t connectivity);
void prefetch(rust::Slice<std::uint8_t const> bytes);

} // namespace anser
