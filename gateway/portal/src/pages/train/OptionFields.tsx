import type { Schemas } from "anser";

import { type FormState, Section, TextField } from "@/kit";

import { Columns, partOf } from "../workloads/form/fields";

type Recipe = Schemas["Recipe"];
/** A field for each option of each recipe, as one name can mean different things in two. */
type OptionValues = Record<`option ${string}`, string>;

const fieldOf = (recipe: Recipe, option: string) => `option ${recipe.name} ${option}` as const;

export const initialOptions = (recipes: Recipe[]): OptionValues =>
  Object.fromEntries(recipes.flatMap((recipe) => recipe.options.map(({ name }) => [fieldOf(recipe, name), ""])));

/** Only those that were filled in. */
export function optionsOf(recipe: Recipe, values: OptionValues): Record<string, string> {
  const pairs = recipe.options.map(({ name }) => [name, values[fieldOf(recipe, name)]?.trim()]);
  return Object.fromEntries(pairs.filter(([, value]) => value));
}

export function OptionFields<Values extends OptionValues>({
  recipe,
  ...props
}: {
  form: FormState<Values>;
  recipe: Recipe;
}) {
  const form = partOf<OptionValues, Values>(props.form);
  return (
    <Section title="Options" description="An empty one has the default that it shows. Lists have commas." panel>
      <Columns>
        {recipe.options.map(({ name, help, default: usual }) => (
          <TextField
            key={fieldOf(recipe, name)}
            form={form}
            name={fieldOf(recipe, name)}
            label={name}
            description={help}
            placeholder={usual ?? undefined}
          />
        ))}
      </Columns>
    </Section>
  );
}
