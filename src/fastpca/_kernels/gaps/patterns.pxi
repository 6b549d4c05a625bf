# The rows of a panel in groups that have the same gaps, and so share one matrix inverse.
#
# Groups are in order of their number of gaps, so that those in the lanes of one vector have about the same work.

cdef enum:
    PATTERN_SLOTS = 4 * MOST_PANEL_ROWS
    NO_ROW = -1

cdef struct Patterns:
    Py_ssize_t count
    int32_t first[MOST_PANEL_ROWS]  # row of each group
    int32_t following[MOST_PANEL_ROWS]  # for each row, the next of its group
    double weights[MOST_PANEL_ROWS]  # at a group's first row, the weight of the group


cdef inline bint _same_gaps(const uint64_t* a, const uint64_t* b, Py_ssize_t words) noexcept nogil:
    cdef Py_ssize_t w
    for w in range(words):
        if a[w] != b[w]:
            return False
    return True


cdef void _sort_patterns(Patterns* patterns, const int32_t* leaders, const int32_t* gap_counts) noexcept nogil:
    """A counting sort, by as many leading bits of the counts as fit its buckets."""
    cdef int32_t starts[MOST_PANEL_ROWS + 1]
    cdef Py_ssize_t g, bucket, most = 0, shift = 0
    for g in range(patterns.count):
        most = max(most, gap_counts[leaders[g]])
    while most >> shift >= MOST_PANEL_ROWS:
        shift += 1
    memset(starts, 0, sizeof(starts))
    for g in range(patterns.count):
        starts[(gap_counts[leaders[g]] >> shift) + 1] += 1
    for bucket in range(most >> shift):
        starts[bucket + 1] += starts[bucket]
    for g in range(patterns.count):
        bucket = gap_counts[leaders[g]] >> shift
        patterns.first[starts[bucket]] = leaders[g]
        starts[bucket] += 1


cdef void find_patterns(Patterns* patterns, const RowPanel* panel, Py_ssize_t least_gaps) noexcept nogil:
    """Of the rows that have weight, and at least this many gaps."""
    cdef int16_t slots[PATTERN_SLOTS]
    cdef int32_t leaders[MOST_PANEL_ROWS]
    cdef Py_ssize_t r, w, slot, leader, words = panel.words
    cdef uint64_t key, multiplier = 0x9E3779B97F4A7C15ULL  # 2 ** 64 over the golden ratio
    memset(slots, NO_ROW, sizeof(slots))
    patterns.count = 0
    for r in range(panel.rows.count):
        if panel.weights[r] == 0 or panel.gap_counts[r] < least_gaps:
            continue
        key = 0
        for w in range(words):
            key = ((key ^ key >> 32) + panel.gaps[r * words + w]) * multiplier
        slot = (key >> 54) % PATTERN_SLOTS
        while slots[slot] != NO_ROW and not _same_gaps(panel.gaps + slots[slot] * words, panel.gaps + r * words, words):
            slot = (slot + 1) % PATTERN_SLOTS
        leader = slots[slot]
        if leader == NO_ROW:
            slots[slot] = leaders[patterns.count] = r
            patterns.following[r], patterns.weights[r] = NO_ROW, panel.weights[r]
            patterns.count += 1
        else:
            patterns.following[r], patterns.following[leader] = patterns.following[leader], r
            patterns.weights[leader] += panel.weights[r]
    _sort_patterns(patterns, leaders, panel.gap_counts)
