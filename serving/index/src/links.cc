// See links.rs.
#include "anser-index/src/links.rs.h"

#include <sys/mman.h>

#include <stdexcept>
#include <usearch/index.hpp>
#include <vector>

namespace anser {
namespace {

namespace usearch = unum::usearch;

constexpr std::size_t FIRST_CAPACITY = 1024;
constexpr std::size_t CACHE_LINE = 64;

// Gives out memory for nodes from large pages, as the arena does for vectors.
class NodeMemory {
  public:
    using value_type = char;

    char* allocate(std::size_t bytes) {
        if (bytes > BLOCK_BYTES - used) {
            void* block = mmap(nullptr, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (block == MAP_FAILED) return nullptr;
            madvise(block, BLOCK_BYTES, MADV_HUGEPAGE);
            blocks.emplace_back(static_cast<char*>(block), [](char* start) { munmap(start, BLOCK_BYTES); });
            used = 0;
        }
        return blocks.back().get() + std::exchange(used, used + bytes);
    }

    // usearch frees nodes only at its end.
    void deallocate(char*, std::size_t) {}

  private:
    static constexpr std::size_t BLOCK_BYTES = 4 << 20;
    std::vector<std::shared_ptr<char>> blocks;
    std::size_t used = BLOCK_BYTES;
};

// What usearch takes for a vector. Only the guide knows which that is.
struct Target {};

struct Metric {
    Guide const& guide;

    template <typename Member> float operator()(Target, Member const& member) const {
        return guide.distance_to(get_slot(member));
    }

    template <typename Member> float operator()(Member const& one, Member const& other) const {
        return guide.distance_between(get_slot(one), get_slot(other));
    }
};

struct Prefetch {
    Guide const& guide;

    template <typename Members> void operator()(Members next, Members end) const {
        for (; next != end; ++next) guide.prefetch(get_slot(next));
    }
};

template <typename Result> void check(Result& result) {
    if (result.error) throw std::runtime_error(result.error.release());
}

} // namespace

struct Links::Library : usearch::index_gt<float, std::uint32_t, std::uint32_t, std::allocator<char>, NodeMemory> {
    using index_gt::index_gt;
};

Links::Links(std::size_t connectivity)
    : library(std::make_unique<Library>(usearch::index_config_t(connectivity, 2 * connectivity))) {}

Links::~Links() = default;

std::unique_ptr<Links> new_links(std::size_t connectivity) { return std::make_unique<Links>(connectivity); }

void prefetch(rust::Slice<std::uint8_t const> bytes) {
    // Into the second cache. The first can wait for only a few lines at once, and asking it gains nothing.
    for (auto *line = bytes.data(), *end = line + bytes.size(); line < end; line += CACHE_LINE)
        __builtin_prefetch(line, 0, 2);
}

void Links::link(std::uint32_t node, std::size_t expansion, Guide const& guide) {
    std::size_t size = library->size();
    if (node > size) throw std::out_of_range("nodes are numbered without gaps");
    if (size == library->capacity() && !library->try_reserve({std::max(size * 3 / 2, FIRST_CAPACITY), 1}))
        throw std::bad_alloc();

    usearch::index_update_config_t config;
    config.expansion = expansion;
    usearch::dummy_callback_t silent;
    auto linked = node == size ? library->add(node, Target{}, Metric{guide}, config, silent, Prefetch{guide})
                               : library->update(library->iterator_at(node), node, Target{}, Metric{guide}, config,
                                                 silent, Prefetch{guide});
    check(linked);
}

rust::Vec<Reached> Links::walk(std::size_t count, Guide const& guide) const {
    usearch::index_search_config_t config;
    config.expansion = count;
    auto is_wanted = [&](auto const& member) { return guide.wants(get_slot(member)); };
    auto found = library->search(Target{}, count, Metric{guide}, config, is_wanted, Prefetch{guide});
    check(found);

    rust::Vec<Reached> reached;
    reached.reserve(found.size());
    for (std::size_t rank = 0; rank < found.size(); ++rank)
        reached.push_back({static_cast<std::uint32_t>(found[rank].member.slot), found[rank].distance});
    return reached;
}

} // namespace anser
