package quality

// A labelling is of rows that may have any of some labels. A target above a half counts as having its label, except
// in the log loss, which takes it as a probability. Each metric is the mean of the labels'.
type labelling struct {
	labels  []label
	ranking ranking
}

// A label has the weighted sums of one target.
type label struct {
	hit, missed, falseAlarm, rejected float64
	target, logLoss                   float64
}

func newLabelling(labels int, a *arena) *labelling {
	return &labelling{a.take[label](labels), newRanking(labels, a)}
}

func crossEntropy(target, p float64) float64 { return target*surprise(p) + (1-target)*surprise(1-p) }

func (l *labelling) add(probabilities, targets []float64, weight float64) {
	for j, p := range probabilities {
		sums := &l.labels[j]
		has, isGiven := targets[j] > 0.5, p > 0.5
		switch {
		case has && isGiven:
			sums.hit += weight
		case has:
			sums.missed += weight
		case isGiven:
			sums.falseAlarm += weight
		default:
			sums.rejected += weight
		}
		sums.target += weight * targets[j]
		sums.logLoss += weight * crossEntropy(targets[j], p)
		l.ranking.add(j, p, 1-p, has, weight)
	}
}

func (l *labelling) report() *Report {
	var constant []label
	for _, sums := range l.labels {
		positive, negative := sums.hit+sums.missed, sums.falseAlarm+sums.rejected
		best := label{missed: positive, rejected: negative}
		if positive > negative {
			best = label{hit: positive, falseAlarm: negative}
		}
		share := sums.target / (positive + negative)
		best.logLoss = (positive + negative) * crossEntropy(share, share)
		constant = append(constant, best)
	}
	r := &Report{Scores: scoreLabels(l.labels), Constant: scoreLabels(constant)}
	r.setAUC(l.ranking.meanAUC())
	return r
}

func scoreLabels(labels []label) Scores {
	var accuracy, balanced, f1, logLoss mean
	for _, l := range labels {
		total := l.hit + l.missed + l.falseAlarm + l.rejected
		var recall mean
		recall.addRatio(l.hit, l.hit+l.missed)
		recall.addRatio(l.rejected, l.rejected+l.falseAlarm)
		balanced.addRatio(recall.sum, recall.count)
		accuracy.addRatio(l.hit+l.rejected, total)
		f1.addRatio(2*l.hit, 2*l.hit+l.missed+l.falseAlarm)
		logLoss.addRatio(l.logLoss, total)
	}
	return Scores{
		Accuracy:         accuracy.value(),
		BalancedAccuracy: balanced.value(),
		F1:               f1.value(),
		LogLoss:          logLoss.value(),
	}
}
