"""From observations to members and back: densities, samples and fits."""
