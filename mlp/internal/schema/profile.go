package schema

import "math"

// A Profile is how an input's values were in training, to compare other data with.
type Profile struct {
	// Missing is a share of the rows. Unseen is the share expected to have none of the categories.
	Missing float64 `json:"missing,omitzero"`
	Unseen  float64 `json:"unseen,omitzero"`
	Lowest  float64 `json:"lowest,omitzero"`
	Highest float64 `json:"highest,omitzero"`
}

// MostProfiles is the most inputs whose profiles a model stores.
const MostProfiles = 1 << 12

// HasProfiles reports whether each input has a profile.
func (s *Schema) HasProfiles() bool { return len(s.Origin.Profiles) == len(s.Inputs) }

// ProfileOf returns an input's profile. For a model that has none, it is a wide estimate.
func (s *Schema) ProfileOf(i int) Profile {
	if s.HasProfiles() {
		return s.Origin.Profiles[i]
	}
	const share, deviations = 0.25, 5
	p := Profile{Missing: 1, Unseen: share, Lowest: -math.MaxFloat32, Highest: math.MaxFloat32}
	if c := &s.Inputs[i]; c.Scale > 0 && c.Centre != 0 {
		p.Lowest = c.Centre - deviations/c.Scale
		p.Highest = c.Centre + deviations/c.Scale
	}
	return p
}
