/**
 * A collection for what comes and goes many times a second. A `Set` would do, but its old tables keep what has left it
 * alive until the next full garbage collection, and here that is every payload.
 */
export class InFlight<Item> {
  private readonly places: (Item | undefined)[] = [];
  private readonly freePlaces: number[] = [];

  get size(): number {
    return this.places.length - this.freePlaces.length;
  }

  /** Gives the function that takes it out again, which may be called twice. */
  add(item: Item): () => void {
    let place: number | undefined = this.freePlaces.pop() ?? this.places.length;
    this.places[place] = item;
    return () => {
      if (place === undefined) return;
      this.places[place] = undefined;
      this.freePlaces.push(place);
      place = undefined;
    };
  }

  /** In no particular order. One that is taken out meanwhile is passed over. */
  forEach(visit: (item: Item) => void): void {
    for (const item of this.places) if (item !== undefined) visit(item);
  }
}
