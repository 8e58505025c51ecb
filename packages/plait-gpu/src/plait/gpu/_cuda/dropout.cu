// Random masks from SplitMix64, whose nth number can be found without those before it.

// The seed travels with the launch, unless it is `supplied` in the card's memory.
KERNEL dropout_mask(bool* kept, Index size, Index seed, const Index* supplied, double p) {
    if (supplied) seed = *supplied;
    const Index threshold = Index(p * 4294967296.0);
    EACH_ELEMENT(at, size) {
        unsigned long long bits = seed + (at + 1) * 0x9e3779b97f4a7c15ull;
        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ull;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebull;
        kept[at] = Index((bits ^ (bits >> 31)) >> 32) >= threshold;
    }
}
